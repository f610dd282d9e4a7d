PYTHON ?= python3
BIN := .venv/bin
TOOLS := .cache/tools
INSTALL := $(BIN)/uv pip install --quiet
SERVICES := .venv/integration $(TOOLS)/conda/installed $(TOOLS)/s3-jars $(TOOLS)/airflow/installed
ON_SPARK35 := PYTHONPATH=$(CURDIR)/$(TOOLS)/spark35 SPARK_DIST_CLASSPATH="$(CURDIR)/$(TOOLS)/table-jars/*" $(TOOLS)/lowest/bin/python
SCRIPTS = $(shell sed -n '/for part in/,/%}/p' elemspark/report/web/page.html | grep -o '"[a-z_]*"' | tr -d '"')
COMMA := ,
DEMO := .cache/demo
CONDA := $(firstword $(shell for tool in micromamba mamba conda; do command -v $$tool || true; done))

# The tests start hundreds of processes, and each would spend two seconds on compiling the package again.
unexport PYTHONDONTWRITEBYTECODE

# With FULL=1, the integration suites run every case. Otherwise some run one case of each test, and none
# runs the cases that are marked `full`.
WANTED := $(if $(FULL),(full or not full),not full)
one_of = $(if $(FULL),,--one-of '$(1)')
# The tests that meet a library's surface: its readers and writers, its SQL, its sparse arrays and its plots.
SURFACE := tests/sources tests/lake/test_format*.py tests/lake/test_lake.py tests/report tests/summaries \
  tests/engines/test_differential.py tests/engines/test_readers.py tests/engines/test_session.py \
  tests/jobs/test_scoring.py tests/series/test_options.py tests/test_docstrings.py
# A suite uses at most about one core, and some wait for servers, so three lanes keep two cores busy. The longest come first.
SUITES := slow cluster lowest sweeps manual browser spark35 install hadoop connect crashes $(if $(FULL),yarn)

.PHONY: demo site test test-local test-spark lint tools test-integration $(sort $(SUITES:%=test-%) test-yarn) zip benchmark-tools \
  benchmark-tables benchmark-s3 java

demo: .venv/installed
	@rm -rf $(DEMO)
	$(BIN)/elemspark simulate --out $(DEMO) --variables 60
	$(BIN)/elemspark fit $(DEMO)/data --out $(DEMO)/lake
	$(BIN)/elemspark sql $(DEMO)/lake "SELECT name, degree FROM nodes ORDER BY degree DESC, name LIMIT 5"
	$(BIN)/elemspark sql $(DEMO)/lake "SELECT count(a) AS planted, count(a || source) AS found, \
	  count(source) - count(a || source) AS false_edges \
	  FROM edges FULL JOIN '$(DEMO)/truth.csv' ON source = a AND target = b"
	$(BIN)/elemspark report $(DEMO)/lake --out $(DEMO)/report.html
	@echo
	@echo "That needed no Java. With Java 17 or 21, this is the same fit on Spark:"
	@echo '  PATH="$$PWD/$(BIN):$$PATH" spark-submit jobs/fit.py $(DEMO)/data --out $(DEMO)/lake'

site: .venv/installed
	$(INSTALL) -p .venv -e ".[site]"
	$(BIN)/mkdocs build
	@echo "To read and search it: $(BIN)/mkdocs serve"

# The Spark tests share one session, and so one process. The others take the time that it leaves.
test: java .venv/installed
	OPENBLAS_NUM_THREADS=1 $(MAKE) -j2 --output-sync test-local test-spark

test-local:
	nice $(BIN)/pytest -q -m "not (spark or slow or sweep)" -n 2 --dist worksteal

test-spark:
	$(BIN)/pytest -q -m "spark and not (slow or sweep)"

lint: .venv/installed $(TOOLS)/conda/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(TOOLS)/conda/bin/biome format elemspark/report/web/*.js
	@# The page joins the explorer's scripts into one module, in this order, so they are checked as one.
	cd elemspark/report/web && cat $(SCRIPTS:%=%.js) > $(CURDIR)/.cache/explorer.js
	cd elemspark/report/web && cat elements.js csv.js timelines.js > $(CURDIR)/.cache/timelines.js
	$(TOOLS)/conda/bin/biome lint --error-on-warnings .cache/explorer.js
	@# This page uses only some of the shared helpers.
	$(TOOLS)/conda/bin/biome lint --error-on-warnings --skip correctness/noUnusedVariables .cache/timelines.js

# What the integration tests need. It takes Maven and micromamba.
tools: $(SERVICES) $(TOOLS)/lowest/installed $(TOOLS)/spark35/pyspark $(TOOLS)/hadoop-jars $(TOOLS)/client/pyspark \
  $(TOOLS)/spark.jsa

# The slow tests, and real components on loopback. It also needs curl, wget and the browsers.
test-integration: java
	$(MAKE) -j2 --output-sync tools
	OPENBLAS_NUM_THREADS=1 $(MAKE) -j3 --keep-going --output-sync $(SUITES:%=test-%)

test-slow: java .venv/integration
	$(BIN)/pytest -q -m "slow and $(WANTED)" $(call one_of,*)

test-sweeps: java .venv/installed
	$(BIN)/pytest -q -m "sweep and not slow"

test-cluster: $(SERVICES)
	$(MAKE) zip
	$(BIN)/pytest -q -m "$(WANTED)" tests/integration/test_cluster.py

test-hadoop: .venv/integration $(TOOLS)/hadoop-jars
test-yarn: .venv/integration $(TOOLS)/hadoop-jars $(TOOLS)/yarn-jars
test-connect: .venv/integration $(TOOLS)/client/pyspark
test-install test-crashes: .venv/integration
test-hadoop test-yarn test-connect test-install test-crashes:
	$(BIN)/pytest -q -m "$(WANTED)" tests/integration/$(subst -,_,$@).py

# Debian: chromium, chromium-driver, firefox-esr and libreoffice-calc-nogui.
test-browser: .venv/integration $(TOOLS)/conda/installed
	$(BIN)/pytest -q tests/browser $(call one_of,browser$(COMMA)visitor)

test-manual: java .venv/integration
	$(BIN)/pytest -q tests/manual

test-spark35: $(TOOLS)/spark35/pyspark $(TOOLS)/table-jars
	$(ON_SPARK35) -m pytest -q tests/integration/table_checks.py $(call one_of,*)

test-lowest: $(TOOLS)/lowest/installed
	$(TOOLS)/lowest/bin/pytest -q -m "not slow" $(if $(FULL),,$(SURFACE)) $(call one_of,*)

# What --py-files ships: the package alone, which is pure Python.
zip:
	@mkdir -p dist && rm -f dist/elemspark.zip
	$(PYTHON) -m zipfile -c dist/elemspark.zip elemspark

benchmark-tools: .venv/installed
	$(INSTALL) -p .venv -e ".[benchmark]"
	micromamba create -qy -p $(CURDIR)/$(TOOLS)/r-glasso -c conda-forge r-base=4.2 r-glassofast
	micromamba create -qy -p $(CURDIR)/$(TOOLS)/r-huge -c conda-forge r-huge r-glmnet

benchmark-tables: $(TOOLS)/spark35/pyspark $(TOOLS)/table-jars
	$(ON_SPARK35) -m benchmarks.lakes tables

benchmark-s3: $(SERVICES)
	$(BIN)/python -m benchmarks.lakes s3

# Where the machine has no Java that Spark runs on, the tests get one inside the checkout.
java:
ifeq ($(shell "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -E 'version "(17|2[0-9])'),)
export JAVA_HOME := $(CURDIR)/$(TOOLS)/java/lib/jvm
java: $(TOOLS)/java/lib/jvm/bin/java
endif

$(TOOLS)/java/lib/jvm/bin/java:
	$(if $(CONDA),,$(error The tests need Java 17 or 21: install it (Debian: openjdk-17-jre-headless), or micromamba to fetch it))
	$(CONDA) create -qy -p $(CURDIR)/$(TOOLS)/java -c conda-forge --override-channels openjdk=17

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv
	$(INSTALL) -p .venv -e ".[test,lint,tables]"
	@touch $@

.venv/integration: .venv/installed
	$(INSTALL) -p .venv -e ".[integration]"
	@touch $@

$(TOOLS)/spark.jsa: .venv/integration
	$(BIN)/python -m tests.jvm

# The programs from conda-forge, and the oldest Python that pyproject.toml admits.
$(TOOLS)/conda/installed:
	micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge python=3.10 seaweedfs=4.18 docker-compose geckodriver biome=2
	@touch $@

$(TOOLS)/s3-jars: conf/s3-jars.xml
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$@

# After the other jars, since two Mavens must not fill one repository at once.
$(TOOLS)/table-jars: | $(TOOLS)/s3-jars
	mvn -q -B dependency:copy -Dartifact=io.delta:delta-storage:3.3.2 -DoutputDirectory=$@.part
	mvn -q -B dependency:copy -Dartifact=io.delta:delta-spark_2.12:3.3.2 -DoutputDirectory=$@.part
	mvn -q -B dependency:copy -Dartifact=org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.1 -DoutputDirectory=$@.part
	mv $@.part $@

# A real HDFS, and Parquet's own key server for tests.
$(TOOLS)/hadoop-jars: | $(TOOLS)/table-jars
	mvn -q -B dependency:copy -Dartifact=org.apache.hadoop:hadoop-client-minicluster:3.5.0 -DoutputDirectory=$@.part
	mvn -q -B dependency:copy -Dartifact=org.apache.parquet:parquet-hadoop:1.15.2:jar:tests -DoutputDirectory=$@.part
	mv $@.part $@

# What YARN's resource manager needs besides.
$(TOOLS)/yarn-jars: | $(TOOLS)/hadoop-jars
	for part in bcprov bcpkix bcutil; do \
	  mvn -q -B dependency:copy -Dartifact=org.bouncycastle:$$part-jdk18on:1.82 -DoutputDirectory=$@.part || exit; done
	mv $@.part $@

# Spark Connect's thin client, which has no JVM and no py4j. It borrows the other libraries from .venv.
$(TOOLS)/client/pyspark: | .venv/installed
	$(INSTALL) -p .venv --no-deps --target $(@D) "pyspark-client==$$($(BIN)/python -c 'import pyspark; print(pyspark.__version__)')"

# The least version of each dependency that pyproject.toml admits.
$(TOOLS)/lowest/installed: pyproject.toml | .venv/installed $(TOOLS)/conda/installed
	$(BIN)/uv venv -q --clear -p $(TOOLS)/conda/bin/python $(@D)
	$(INSTALL) -p $(@D) -e ".[test]" $$(sed -n '/^dependencies/,/^test/s/^ *"\([][a-z0-9]*\)>=\([0-9.]*\).*/\1==\2/p' $<)
	@touch $@

# The last Spark 3.5, which Delta needs. It borrows the other libraries from the lowest versions.
$(TOOLS)/spark35/pyspark: | $(TOOLS)/lowest/installed
	$(INSTALL) -p $(TOOLS)/lowest --target $(@D) "pyspark==3.5.*"

$(TOOLS)/airflow/installed: conf/airflow-requirements.txt | .venv/installed
	$(BIN)/uv venv -q --clear -p $(BIN)/python $(@D)
	$(INSTALL) -p $(@D) -r $<
	@touch $@
