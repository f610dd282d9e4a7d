# One image for the master, the workers, the jobs and Airflow, so that their Pythons are alike.
FROM maven:3.9.9-eclipse-temurin-17 AS jars
COPY conf/s3-jars.xml /pom.xml
RUN mvn -q -f /pom.xml dependency:copy-dependencies -DoutputDirectory=/s3-jars

FROM python:3.11.11-slim-bookworm
# Debian keeps only its latest patch of a package, so a pinned one would soon stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 spark

# Airflow's Spark provider would replace pyspark, so it has an environment of its own.
COPY conf/airflow-requirements.txt /opt/
RUN python -m venv /opt/airflow && /opt/airflow/bin/pip install --no-cache-dir -r /opt/airflow-requirements.txt

COPY --from=jars /s3-jars /opt/s3-jars
COPY pyproject.toml README.md LICENSE /opt/elemspark/
COPY elemspark /opt/elemspark/elemspark
COPY jobs /opt/elemspark/jobs
COPY conf /opt/elemspark/conf
RUN pip install --no-cache-dir pyspark==4.3.0 "/opt/elemspark[spark]"

ENV SPARK_DIST_CLASSPATH="/opt/s3-jars/*" SPARK_CONF_DIR=/opt/elemspark/conf/compose
USER 1000
WORKDIR /home/spark
