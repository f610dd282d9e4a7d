"""The network as a stage of a `pyspark.ml` Pipeline."""

from __future__ import annotations

from typing import Any, cast

from elemspark.options.values import NONE
from elemspark.util.machine import NO_PYSPARK, has_pyspark

if not has_pyspark():
    raise ModuleNotFoundError(f"elemspark.ml needs Spark, but {NO_PYSPARK}", name="pyspark")

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame

from elemspark.api import fit
from elemspark.engines.spark.compat import context
from elemspark.engines.spark.stages import load_network, save_network
from elemspark.jobs.score import scored
from elemspark.network import Network
from elemspark.options.settings import FIT_SETTINGS, Settings
from elemspark.util.errors import InputError, listing

__all__ = ["NetworkEstimator", "NetworkModel"]

# One Param for each setting that shapes a fit of a DataFrame, so that a ParamGrid can vary it.
_PARAMS = [
    name
    for name in (*FIT_SETTINGS, "alarm_rate")
    if name not in ("input_format", "options", "engine", "reader", "as_of", "window", "master", "conf")
]


class NetworkEstimator(
    Estimator["NetworkModel"], DefaultParamsReadable["NetworkEstimator"], DefaultParamsWritable
):
    """Fit a network as a stage of a Pipeline.

    Parameters
    ----------
    **settings
        Those of `elemspark.fit` that shape a fit of a DataFrame, and `alarm_rate`. Each is a Param, for a
        ParamGrid to vary.

    Examples
    --------
    >>> rows = spark.range(1000).selectExpr("randn(1) AS a", "randn(1) + randn(2) AS b")
    >>> model = NetworkEstimator(fdr=0.01).fit(rows)
    >>> model.transform(rows).columns
    ['a', 'b', 'score', 'top_variables', 'top_shares', 'alarm']
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        for name in _PARAMS:
            setattr(self, name, Param(self, name, Settings.model_fields[name].description or name))
        self._params = None
        checked = Settings.validated(settings)
        if unfit := checked.model_fields_set - set(_PARAMS):
            raise InputError(f"A Pipeline stage takes no {listing(sorted(unfit))}. Remove it.")
        values = checked.model_dump(include=checked.model_fields_set)
        self._set(**{name: NONE if value is None else value for name, value in values.items()})

    def _fit(self, dataset: DataFrame) -> NetworkModel:
        settings = {param.name: value for param, value in self.extractParamMap().items()}
        of_alarms = {name: settings.pop(name) for name in ["alarm_rate"] if name in settings}
        return NetworkModel(fit(dataset, **settings), **of_alarms)

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)


class NetworkModel(Model, DefaultParamsReadable["NetworkModel"], DefaultParamsWritable):
    """Score rows as a stage of a Pipeline.

    `transform` adds `score`, `top_variables`, `top_shares` and `alarm`.

    Parameters
    ----------
    network
        Any fitted `Network`, such as one from `elemspark.load`.
    alarm_rate
        The share of normal rows that may raise the alarm. It is a Param.

    Examples
    --------
    >>> rows = spark.range(1000).selectExpr("randn(1) AS a", "randn(1) + randn(2) AS b")
    >>> NetworkModel(fit(rows)).transform(rows).count()
    1000
    """

    alarm_rate = Param[float](
        Params._dummy(), "alarm_rate", Settings.model_fields["alarm_rate"].description or ""
    )

    def __init__(self, network: Network, alarm_rate: float | None = None) -> None:
        super().__init__()
        self.network = network
        self._set(alarm_rate=Settings.validated({"alarm_rate": alarm_rate}).alarm_rate)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        settings = Settings.validated({"alarm_rate": self.getOrDefault(self.alarm_rate)})
        return cast(DataFrame, scored(self.network, dataset, None, settings))

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader[NetworkModel]:
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    """Spark's own metadata, and beside it a model's network."""

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        if isinstance(self.instance, NetworkModel):
            save_network(self.sparkSession, self.instance.network, path)

    def _handleOverwrite(self, path: str) -> None:
        if context(self.sparkSession):
            return super()._handleOverwrite(path)
        from pyspark.ml.connect.readwrite import RemoteMLWriter  # Spark's own writer asks for the JVM

        RemoteMLWriter.handleOverwrite(path, True)


class _Reader(DefaultParamsReader[NetworkModel]):
    def load(self, path: str) -> NetworkModel:
        metadata = self.sparkSession.read.json(f"{path}/metadata").collect()[0].asDict(recursive=True)
        network = Network.from_model(load_network(self.sparkSession, path))
        return NetworkModel(network, **metadata.get("paramMap", {}))._resetUid(metadata["uid"])
