import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from elemspark.cli import main
from elemspark.engines.spark.session import start

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# AWS clients would otherwise look for credentials at a metadata address.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# These JVMs see little data and end soon, so the optimising compiler would take half their time for nothing.
for variable in ("SPARK_SUBMIT_OPTS", "SPARK_DAEMON_JAVA_OPTS"):
    os.environ.setdefault(variable, "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    conf = {"spark.sql.warehouse.dir": str(warehouse), "spark.sql.shuffle.partitions": "2"}
    session = start("local[2]", conf | {"spark.driver.memory": "3g"})
    yield session
    session.stop()


WAYS = {
    "local": {"engine": "local"},
    "direct": {"engine": "spark"},
    "general": {"engine": "spark", "reader": "general"},
}


def _way(request):
    if request.param != "local":
        request.getfixturevalue("spark")
    return WAYS[request.param]


def _on_spark(*names):
    return [pytest.param(name, marks=pytest.mark.spark) for name in names]


@pytest.fixture(params=["local", *_on_spark("direct", "general")])
def way(request):
    """The settings for each engine and reader in turn."""
    return _way(request)


@pytest.fixture(params=["local", *_on_spark("direct")], ids=["local", "spark"])
def engine(request):
    return _way(request)["engine"]


@pytest.fixture(params=["local", *_on_spark("general")])
def cutter(request):
    """The settings for each of the two things that cut text into cells: pyarrow and Spark."""
    return _way(request)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Under `--engine auto` it takes the `spark` session, once that exists."""

    def run(*arguments, expect=0):
        capsys.readouterr()
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == expect, outcome.err
        assert "Traceback" not in outcome.err and "\tat " not in outcome.err
        return outcome

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker("spark")
