PYTHON ?= python3
BIN := .venv/bin
TOOLS := .cache/tools
DEMO := .cache/demo

.PHONY: demo test lint test-integration zip benchmark-tools java

demo: .venv/installed
	@rm -rf $(DEMO)
	$(BIN)/elemspark simulate --out $(DEMO) --variables 60
	$(BIN)/elemspark fit $(DEMO)/data --out $(DEMO)/lake
	$(BIN)/elemspark sql $(DEMO)/lake "SELECT name, degree FROM nodes ORDER BY degree DESC, name LIMIT 5"
	$(BIN)/elemspark sql $(DEMO)/lake "SELECT count(a) AS planted, count(a || source) AS found, \
	  count(source) - count(a || source) AS false_edges \
	  FROM edges FULL JOIN '$(DEMO)/truth.csv' ON source = a AND target = b"
	$(BIN)/elemspark report $(DEMO)/lake --out $(DEMO)/report.html

test: .venv/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real components on loopback. It also needs Maven, micromamba, Chromium, curl and wget.
test-integration: .venv/installed zip $(TOOLS)/services/bin/weed $(TOOLS)/s3-jars $(TOOLS)/delta-jars \
		$(TOOLS)/airflow/installed $(TOOLS)/spark35/installed
	$(BIN)/pip install -q -e ".[integration]"
	$(BIN)/pytest -q tests/integration/test_*.py
	SPARK_DIST_CLASSPATH="$(CURDIR)/$(TOOLS)/delta-jars/*" $(TOOLS)/spark35/bin/pytest -q tests/integration/delta_checks.py
	$(TOOLS)/spark35/bin/pytest -q -m spark

# What --py-files ships: the package alone, which is pure Python.
zip:
	@mkdir -p dist && rm -f dist/elemspark.zip
	$(PYTHON) -m zipfile -c dist/elemspark.zip elemspark

benchmark-tools: .venv/installed
	$(BIN)/pip install -q -e ".[benchmark]"
	micromamba create -qy -p $(CURDIR)/$(TOOLS)/r-glasso -c conda-forge r-base=4.2 r-glassofast
	micromamba create -qy -p $(CURDIR)/$(TOOLS)/r-huge -c conda-forge r-huge r-glmnet

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || \
	  { echo "Java was not found: install Java 17 or 21 (Debian: openjdk-17-jre-headless)." >&2; exit 2; }

.venv/installed: pyproject.toml | java
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[test,lint]"
	@touch $@

$(TOOLS)/services/bin/weed:
	micromamba create -qy -p $(CURDIR)/$(TOOLS)/services -c conda-forge seaweedfs=4.18 docker-compose

$(TOOLS)/s3-jars: conf/s3-jars.xml
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$@

$(TOOLS)/delta-jars:
	mvn -q -B dependency:copy -Dartifact=io.delta:delta-storage:3.3.2 -DoutputDirectory=$@.part
	mvn -q -B dependency:copy -Dartifact=io.delta:delta-spark_2.12:3.3.2 -DoutputDirectory=$@.part
	mv $@.part $@

$(TOOLS)/airflow/installed: conf/airflow-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	@touch $@

$(TOOLS)/spark35/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -e ".[test]" "pyspark==3.5.*" "numpy<2" "pyarrow<18" setuptools
	@touch $@
