"""Each night: scan what is new in a table, publish the network of the trailing window, and announce it.

A retry is safe, and a night that was missed needs no backfill: each row counts once, whenever the task runs.
docs/operations.md lists the settings.
"""

import os
from datetime import datetime, timedelta, timezone

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset, Connection, Param
from airflow.sdk.exceptions import AirflowFailException, AirflowNotFoundException


def setting(name: str, default: str) -> str:
    return os.environ.get(f"ELEMSPARK_{name}", default)


CONNECTION = setting("CONNECTION", "spark_default")
LAKE = setting("LAKE", "s3a://lake/network")
EDGES = Asset(name="elemspark_edges", uri=f"{LAKE}/edges" if "://" in LAKE else f"file://{LAKE}/edges")


def require_connection(context: object) -> None:
    """Without it, the operator would submit to YARN and say nothing. A retry would not help."""
    try:
        Connection.get(CONNECTION)
    except AirflowNotFoundException as error:
        raise AirflowFailException(f"Add the Spark connection {CONNECTION!r} to Airflow.") from error


with DAG(
    dag_id="elemspark_daily",
    doc_md=__doc__,
    schedule="0 0 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=5)},
    params={
        "input": Param(setting("INPUT", "s3a://lake/events"), type="string", description="the whole table"),
        "lake": Param(LAKE, type="string"),
        "config": Param(
            setting("CONFIG", os.devnull), type="string", description="a TOML file of further settings"
        ),
        "window": Param(int(setting("WINDOW", "90")), type="integer", minimum=1),
        "keep_runs": Param(int(setting("KEEP_RUNS", "30")), type="integer", minimum=1),
    },
):
    SparkSubmitOperator(
        task_id="update",
        name="elemspark-update",
        conn_id=CONNECTION,
        spark_binary=setting("SPARK_SUBMIT", "spark-submit"),
        application=f"{setting('JOBS', '/opt/elemspark/jobs')}/update.py",
        application_args=[
            "{{ params.input }}",
            "--out={{ params.lake }}",
            "--window={{ params.window }}",
            "--keep={{ params.keep_runs }}",
            "--config={{ params.config }}",
        ],
        py_files=setting("PY_FILES", "") or None,
        pre_execute=require_connection,
        outlets=[EDGES],
    )
