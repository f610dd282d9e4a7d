"""Spark's own Python daemon, with the imports done before it forks.

Spark replaces a worker whose task failed. Many tests make one fail, and a new worker imports for seconds.
"""

import gc
from pathlib import Path

DAEMON = {
    "spark.python.daemon.module": "tests.spark_daemon",
    "spark.executorEnv.PYTHONPATH": str(Path(__file__).parent.parent),
}

if __name__ == "__main__":
    import pandas  # noqa: F401
    from pyspark.daemon import manager

    import elemspark.engines.spark.engine  # noqa: F401

    gc.freeze()  # a worker collects its garbage after each task
    manager()
