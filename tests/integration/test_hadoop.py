"""What only Hadoop's own code reaches: HDFS, a scheme that pyarrow does not know, and encrypted Parquet."""

import base64

import pytest
from fsspec.implementations.webhdfs import WebHDFS
from pyarrow import fs

import elemspark
from elemspark.engines.spark import hadoop
from elemspark.engines.spark.session import configured, start
from elemspark.lake.runs import Lake
from elemspark.ml import NetworkModel
from elemspark.sources.paths import matching
from elemspark.util.files import ArrowFiles
from tests.integration.hdfs import hdfs
from tests.integration.services import TOOLS
from tests.samples import assert_same_network, notice_of, planted, write
from tests.spark_daemon import DAEMON

ROWS = planted(n=2000)[0]
EXPECTED = elemspark.fit(ROWS)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with hdfs(tmp_path_factory.mktemp("hdfs")) as addresses:
        yield addresses


@pytest.fixture(scope="module")
def spark(cluster, tmp_path_factory):
    """HDFS is its default file system, and holds the rows at /rows."""
    folder, uri = tmp_path_factory.mktemp("spark"), cluster[0]
    conf = {"spark.hadoop.fs.defaultFS": uri, "spark.hadoop.dfs.replication": "1"}
    # To close a file, the client waits for the data node's report, by default in pauses of 400 ms or more.
    waiting = "spark.hadoop.dfs.client.block.write.locateFollowingBlock"
    conf |= {f"{waiting}.initial.delay.ms": "10", f"{waiting}.retries": "12"}
    conf["spark.hadoop.fs.viewfs.mounttable.default.link./mounted"] = f"{uri}/"
    conf["spark.driver.extraClassPath"] = str(next(TOOLS.glob("hadoop-jars/parquet-*")))
    session = start("local[2]", conf | DAEMON | {"spark.sql.shuffle.partitions": "2"})
    session.read.parquet(f"file:{write(ROWS, folder / 't.parquet')}").write.parquet("/rows")
    yield session
    session.stop()


@pytest.mark.parametrize("top", ["{}", "hdfs:", "", "viewfs:/mounted"])
def test_every_way_to_spell_a_path_reaches_hdfs(spark, cluster, cli, tmp_path, monkeypatch, top):
    monkeypatch.chdir(tmp_path)
    top, lake = top.format(cluster[0]), f"lake{len(top)}"
    cli("fit", f"{top}/rows", "--out", f"{top}/{lake}")
    assert_same_network(elemspark.load(f"{top or 'hdfs:'}/{lake}"), EXPECTED)
    assert spark.read.parquet(f"/{lake}/edges").count() == len(EXPECTED.edges)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_local_file_stays_local_where_hdfs_is_the_default(spark, tmp_path, form):
    spark.read.parquet("/rows").write.save(f"file:{tmp_path}/rows", form, header=True)
    assert_same_network(elemspark.fit(f"file:{tmp_path}/rows", reader="general"), EXPECTED)


def test_a_nights_commands_run_on_hdfs(spark, cli):
    for _ in range(2):
        cli("summarize", "hdfs:/rows", "--out", "hdfs:/night/stats", "--as-of", "2026-03-01", "--keep-sample")
        cli("fit", "--stats", "hdfs:/night/stats", "--out", "hdfs:/night/lake")
        cli("export", "hdfs:/night/lake", "--out", "hdfs:/night/new/edges.csv")
    cli("fit", "hdfs:/rows", "--out", "hdfs:/night/lake", "--solver", "tiles")
    cli("prune", "hdfs:/night/lake", "--keep", 1)
    cli("score", "hdfs:/rows", "--model", "hdfs:/night/lake", "--out", "hdfs:/night/scores")
    assert spark.read.parquet("/night/lake/runs").count() == 1
    assert spark.read.parquet("/night/scores").count() == len(ROWS)
    assert spark.read.csv("/night/new", header=True).count() == len(EXPECTED.edges)
    assert [entry.name for entry in hadoop.locate(spark, "/")[0].list("/night/new")] == ["edges.csv"]
    NetworkModel(elemspark.load("hdfs:/night/lake")).save("/night/stage")
    assert_same_network(NetworkModel.load("/night/stage").network, EXPECTED, 1e-5)
    hadoop.locate(spark, "/")[0].write("/night/mine.csv", b"a,b\n1,2\n")
    assert "no earlier" in cli("export", "hdfs:/night/lake", "--out", "hdfs:/night/mine.csv", expect=2).err


def test_pyarrow_commits_where_a_move_needs_its_parent(spark, cluster):
    """Through WebHDFS, since pyarrow's own client needs libhdfs. The name node that moves is the same."""
    web = fs.PyFileSystem(
        fs.FSSpecHandler(WebHDFS("127.0.0.1", cluster[1], user=spark.sparkContext.sparkUser()))
    )
    Lake(ArrowFiles(web, cluster[0]), f"{cluster[0]}/by-arrow").publish(EXPECTED)
    assert_same_network(elemspark.load("hdfs:/by-arrow"), EXPECTED)


def test_globs_match_what_hadoop_matches(spark):
    files, top = hadoop.locate(spark, "hdfs:/globs")
    for name in ("a1", "a2", "a^", "a!", "b1", "b*", "ab/c"):
        files.write(f"{top}/{name}", b"x")
    for pattern in ("a[^1]", "a[!1]", "[a-b]1", "{a,b}1", "b\\*", "?2", "a*/c", "{a{1,2},b1}", "a[1^]"):
        path = spark._jvm.org.apache.hadoop.fs.Path(f"{top}/{pattern}")
        theirs = path.getFileSystem(spark._jsc.hadoopConfiguration()).globStatus(path)
        assert {one.name for one in matching(files, f"{top}/{pattern}")} == {
            one.getPath().getName() for one in theirs
        }


@pytest.mark.parametrize(
    ("path", "message"),
    [("dbfs:/rows", "add its store's connector"), ("hdfs:/a:b", "not a valid DFS filename")],
)
def test_a_path_that_hadoop_refuses_is_told_plainly(spark, cli, path, message):
    assert message in cli("fit", path, "--out", "hdfs:/none", expect=2).err


@pytest.mark.parametrize("plain_footer", [False, True])
def test_encrypted_parquet_is_read_once_the_advice_is_followed(spark, tmp_path, plain_footer):
    tools, key = "org.apache.parquet.crypto.keytools", base64.b64encode(bytes(range(16))).decode()
    keys = {
        "parquet.crypto.factory.class": f"{tools}.PropertiesDrivenCryptoFactory",
        "parquet.encryption.kms.client.class": f"{tools}.mocks.InMemoryKMS",
        "parquet.encryption.key.list": f"k:{key}",
    }
    options = {"column.keys": "k:x0", "footer.key": "k", "plaintext.footer": plain_footer}
    writer, path = spark.read.parquet("/rows").write, f"file:{tmp_path}/secret"
    writer.options(**keys, **{f"parquet.encryption.{k}": v for k, v in options.items()}).parquet(path)
    with pytest.raises(elemspark.InputError, match=r"is encrypted.*--engine spark"):
        elemspark.fit(path, engine="local")
    with pytest.raises(elemspark.InputError, match=r"is encrypted.*crypto\.factory\.class"):
        elemspark.fit(path)
    with configured(spark, keys):
        network = elemspark.fit(path)
    assert_same_network(network, EXPECTED)
    assert "is encrypted" in notice_of(network, "general_reader").values["reason"]
