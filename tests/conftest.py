import gc
import os
from collections import defaultdict
from dataclasses import dataclass

import pytest
from hypothesis import settings

from elemspark.cli import main
from elemspark.engines.spark.session import start
from tests.jvm import JAVA_OPTIONS
from tests.spark_daemon import DAEMON

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# AWS clients would otherwise look for credentials at a metadata address.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"  # spark-submit would otherwise listen on the machine's own address
for variable in ("SPARK_SUBMIT_OPTS", "SPARK_DAEMON_JAVA_OPTS"):
    os.environ.setdefault(variable, " ".join(JAVA_OPTIONS))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    conf = {"spark.sql.warehouse.dir": str(warehouse), "spark.sql.shuffle.partitions": "2"}
    session = start("local[2]", conf | DAEMON | {"spark.driver.memory": "3g"})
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


def pytest_addoption(parser):
    parser.addoption(
        "--one-of",
        default="",
        metavar="PARAMETERS",
        help="of the cases of a test that differ only in these parameters (* for all), run one",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker("spark")
    yield
    if varying := config.getoption("--one-of"):
        items[:] = _one_of_each(items, varying.split(","))


def pytest_collection_finish():
    """Spare the garbage collector the modules and the tests, which would cost a fifteenth of the time."""
    gc.freeze()
    gc.set_threshold(20_000)


def _one_of_each(items, varying):
    """The tests take the values in turn, so that together they still meet them all."""
    alike = defaultdict(list)
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") and varying != ["*"] else {}
        fixed = {name: value for name, value in given.items() if name not in varying}
        alike[item.path, item.originalname, repr(fixed)].append(item)
    chosen = {cases[turn % len(cases)] for turn, cases in enumerate(alike.values())}
    return [item for item in items if item in chosen]
