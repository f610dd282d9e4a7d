"""Fit a network from rows, and publish it."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from elemspark.covariance.evidence import Evidence
from elemspark.elementary.shrinkage import Stage, run_here
from elemspark.lake.runs import Lake
from elemspark.lake.store import Attempt
from elemspark.network import Network
from elemspark.pipeline.estimate import estimate
from elemspark.pipeline.record import Provenance
from elemspark.pipeline.rows import scanned, summarized_here
from elemspark.settings import Settings, cores, is_submitted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def fit_on_spark(spark: SparkSession, data: Any, settings: Settings, lake: Lake | None = None) -> Network:
    """`data` is a path, `table:NAME` or a DataFrame. With a lake, write access is checked before the scan."""
    from elemspark.spark.edges import edge_stage
    from elemspark.spark.task import plain_errors

    about = Provenance()
    with plain_errors(), lake.attempt() if lake else nullcontext() as attempt:
        with scanned(spark, data, settings, about, attempt) as evidence:
            network = estimated(evidence, settings, about, partial(edge_stage, spark, attempt))
        return published(network, attempt)


def fit_here(data: Any, settings: Settings) -> Network:
    about = Provenance()
    return estimated(summarized_here(data, settings, about), settings, about)


def estimated(evidence: Evidence, settings: Settings, about: Provenance, stage: Stage = run_here) -> Network:
    # spark-submit limits the driver's BLAS to spark.driver.cores; the inverse should have them all.
    threads = threadpool_limits(cores(), "blas") if is_submitted() else nullcontext()
    with about.stage("estimate"), threads:
        found = estimate(evidence, settings, about.asked, about.unread, stage)
    return about.network(found, evidence.margins.n_rows, settings)


def published(network: Network, attempt: Attempt | None) -> Network:
    return Network(network.tables, attempt.commit(network.tables, dict(network.run))) if attempt else network
