"""Each kind of input beside the direct reader on plain files of the same store, and the general reader.

`tables` needs a Spark that Delta Lake and Iceberg run on, with their jars; `make benchmark-tables` has one.
"""

import argparse
import os
import statistics
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pyarrow import fs

from benchmarks.measure import CACHE, header, row, timed
from benchmarks.scan import table_of
from elemspark.engines.spark.session import start
from tests.integration.services import Compose, table_formats
from tests.samples import assert_same_statistics, statistics_of

HEAP = {"spark.driver.memory": "8g"}


def compare(shape, kinds, repeats):
    """`kinds` maps names to scans, of which the first is the one to beat. They take turns."""
    turns = [
        [timed(partial(scan, reader="direct"))[0] for scan in kinds.values()] for _ in range(repeats + 1)
    ]
    seconds = [statistics.median(own) for own in zip(*turns[1:], strict=True)]
    for (name, scan), own in zip(kinds.items(), seconds, strict=True):
        general, expected = timed(partial(scan, reader="general"))
        assert_same_statistics(scan(reader="direct"), expected)
        row(
            shape,
            name,
            f"{expected.margins.n_rows:,}",
            f"{own:.2f}",
            f"{own / seconds[0]:.2f}",
            f"{general:.1f}",
        )


def scan_of(data, **settings):
    return partial(statistics_of, data, engine="spark", sample=0, **settings)


def tables(shapes, repeats):
    """Each table has rows that were overwritten or deleted, or that lie in another partition."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        spark = start(conf=HEAP | table_formats(Path(folder)) | {"spark.sql.files.maxPartitionBytes": "1g"})
        for shape in shapes:
            plain = str(table_of(shape))
            frame = spark.read.parquet(plain)
            frame.createOrReplaceTempView("plain")
            frame.limit(1000).createOrReplaceTempView("few")
            kinds = {"plain files": scan_of(plain), "a DataFrame": scan_of(frame)}
            kinds["plain files, `x0 > -2`"] = scan_of(plain, where="x0 > -2")
            for form, name in (("Delta", f"d_{shape}"), ("Iceberg", f"ice.db.{shape}")):
                spark.sql(f"CREATE TABLE {name} USING {form} AS SELECT * FROM few")
                spark.sql(f"INSERT OVERWRITE {name} SELECT * FROM plain")
                spark.sql(f"INSERT INTO {name} SELECT 99, {', '.join(frame.columns[1:])} FROM few")
                spark.sql(f"DELETE FROM {name} WHERE x0 > 98")
                kinds[form] = scan_of(f"table:{name}")
            spark.sql(f"CREATE TABLE {shape} USING parquet PARTITIONED BY (day) AS SELECT *, 1 day FROM few")
            spark.sql(f"INSERT INTO {shape} SELECT *, 2 FROM plain")
            kinds["a catalog's table, `day = 2`"] = scan_of(f"table:{shape}", where="day = 2", exclude="day")
            compare(shape, kinds, repeats)


@contextmanager
def s3_store():
    """On loopback, with its keys in this process's environment."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        compose = Compose(Path(folder))
        given = compose.services["s3"]["environment"]
        os.environ.update(given | {"AWS_EC2_METADATA_DISABLED": "true"})
        try:
            compose.up("s3")
            yield given, compose.environment("s3")["SPARK_DIST_CLASSPATH"]
        finally:
            compose.down()


def s3(shapes, repeats):
    """The bucket `keys` has plain keys, `provider` a provider, and `handed` is Hadoop's alone."""
    with s3_store() as (given, jars):
        os.environ["SPARK_DIST_CLASSPATH"] = jars
        conf = {
            "endpoint": given["S3_ENDPOINT"],
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "bucket.keys.access.key": given["AWS_ACCESS_KEY_ID"],
            "bucket.keys.secret.key": given["AWS_SECRET_ACCESS_KEY"],
            "bucket.handed.requester.pays.enabled": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider,"
            + ("software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"),
        }
        store = fs.S3FileSystem(
            endpoint_override=given["S3_ENDPOINT"], region="us-east-1", allow_bucket_creation=True
        )
        spark = start(conf=HEAP | {f"spark.hadoop.fs.s3a.{key}": value for key, value in conf.items()})
        # Spark copies the environment's keys into its settings, where they would pass for plain ones.
        for key in ("access", "secret"):
            spark.conf.set(f"fs.s3a.{key}.key", "")
        for shape in shapes:
            for bucket in ("keys", "provider", "handed"):
                store.create_dir(bucket)
                fs.copy_files(str(table_of(shape)), f"{bucket}/{shape}", destination_filesystem=store)
            kinds = {
                "S3, plain keys": "keys",
                "S3, a provider's credentials": "provider",
                "S3, handed over": "handed",
            }
            compare(
                shape, {name: scan_of(f"s3a://{bucket}/{shape}") for name, bucket in kinds.items()}, repeats
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("tables", "s3"))
    parser.add_argument("--shapes", nargs="*", default=["tall", "medium"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    header("shape", "input", "rows", "direct s", "over the first", "general s")
    {"tables": tables, "s3": s3}[arguments.part](arguments.shapes, arguments.repeats)


if __name__ == "__main__":
    main()
