"""Files through Hadoop, so that every store and credential that Spark is set up for works here too."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyarrow import fs
from pyspark.errors import IllegalArgumentException
from pyspark.sql import SparkSession

from elemspark.engines.spark.compat import Py4JError, Py4JJavaError, context
from elemspark.engines.spark.server import ServerFiles
from elemspark.engines.spark.task import headline
from elemspark.sources.paths import literal
from elemspark.util import files
from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.files import ArrowFiles, Entry, Files
from elemspark.util.redaction import redact

# Given more paths than 32, Spark would start a job with a task for each, just to look at them.
LISTED_HERE = {"spark.sql.sources.parallelPartitionDiscovery.threshold": 10_000}


def locate(spark: SparkSession, location: str) -> tuple[Files, str]:
    """As `files.locate`, but a path with no scheme means the session's default file system."""
    if not context(spark) or not location or location.startswith("file:"):
        try:
            return files.locate(location)
        except NeedsSpark:
            return (server := ServerFiles(spark)), server.full(location)
    conf = spark._jsparkSession.sessionState().newHadoopConf()
    if files.is_local(location) and conf.get("fs.defaultFS", "file:").startswith("file:"):
        return files.locate(location)
    try:
        with _os_errors():
            hadoop = HadoopFiles(spark._jvm, conf, location)
    except OSError as error:
        raise InputError(
            f"Cannot open {redact(location)}: {error} Check the URI; or add its store's connector with "
            "--conf spark.jars.packages=GROUP:ARTIFACT:VERSION."
        ) from error
    return hadoop, hadoop.root


def locate_files(spark: SparkSession, paths: Sequence[str]) -> tuple[Files, list[str]]:
    """`locate` for the files of a table."""
    if len({"" if files.is_local(path) else files.split_uri(path)[0] for path in paths}) > 1:
        raise NeedsSpark("the table's files lie on several stores")
    try:
        store = locate(spark, paths[0])[0]
    except InputError as error:
        raise NeedsSpark(
            f"only the table's own library reaches its files ({str(error.__cause__).rstrip('.')})"
        ) from error
    return store, [files.locate(path)[1] for path in paths] if isinstance(store, ArrowFiles) else list(paths)


class HadoopFiles:
    """Implements `files.Files`."""

    def __init__(self, jvm: Any, conf: Any, location: str) -> None:
        self._jvm, self._conf, self._path = jvm, conf, jvm.org.apache.hadoop.fs.Path
        self._system = self._path(location).getFileSystem(conf)
        self.root = str(self._system.makeQualified(self._path(location)).toString()).rstrip("/")

    def stat(self, path: str) -> Entry | None:
        try:
            with _os_errors():
                return _entry(self._system.getFileStatus(self._path(path)))
        except FileNotFoundError:
            return None

    def list(self, folder: str) -> list[Entry]:
        try:
            with _os_errors():
                return sorted(map(_entry, self._system.listStatus(self._path(folder))), key=lambda e: e.path)
        except FileNotFoundError:
            return []

    def read(self, path: str, most: int | None = None) -> pa.Buffer:
        with _os_errors():
            stream = self._system.open(self._path(path))
            codecs = self._jvm.org.apache.hadoop.io.compress.CompressionCodecFactory(self._conf)
            if most and (codec := codecs.getCodec(self._path(path))):
                stream = codec.createInputStream(stream)
            try:
                chunks = (
                    [stream.readNBytes(most)] if most else iter(lambda: bytes(stream.readNBytes(2**25)), b"")
                )
                return pa.py_buffer(b"".join(chunks))
            finally:
                stream.close()

    def read_range(self, path: str, start: int, size: int) -> bytes:
        with _os_errors():
            stream = self._system.open(self._path(path))
            try:
                stream.seek(start)
                return bytes(stream.readNBytes(size))
            finally:
                stream.close()

    def write(self, path: str, data: pa.Buffer | bytes) -> None:
        with _os_errors():
            stream, view = self._system.create(self._path(path)), memoryview(data)
            try:
                for i in range(0, len(view), 2**25):
                    stream.write(bytearray(view[i : i + 2**25]))
            finally:
                stream.close()

    def move(self, source: str, target: str) -> None:
        with _os_errors():
            self._system.mkdirs(self._path(target).getParent())
            if not self._system.rename(self._path(source), self._path(target)):
                raise OSError(f"could not move {source} to {target}")

    def replace(self, path: str, data: bytes) -> None:
        if self.root.startswith("s3a://"):  # where a write appears whole, and a rename is a copy
            return self.write(path, data)
        draft = files.draft_of(path)
        try:
            self.write(draft, data)
            self._rename(draft, path, "OVERWRITE")
        finally:
            self.delete(draft)

    def can_rename_to(self, folder: str) -> bool:
        return self.root.startswith("hdfs:") and not self.stat(folder)

    def rename_folder(self, source: str, target: str) -> None:
        self._rename(source, target, "NONE")

    def share_access(self, model: str, folder: str) -> None:
        """No folder is renamed onto one that exists, so there is no access to keep."""

    def _rename(self, source: str, target: str, option: str) -> None:
        """Unlike a plain rename, this never moves the source into a folder that has the target's name."""
        hadoop = self._jvm.org.apache.hadoop.fs
        chosen = getattr(getattr(hadoop, "Options$Rename"), option)
        options = self._jvm.java.lang.reflect.Array.newInstance(chosen.getClass(), 1)
        options[0] = chosen
        with _os_errors():
            hadoop.FileUtil.rename(self._system, self._path(source), self._path(target), options)

    def sync(self, *paths: str) -> None:
        """A local disk is reached through pyarrow, and any other store has a file once it is closed."""

    def delete(self, path: str) -> None:
        with _os_errors():
            self._system.delete(self._path(path), True)

    def remove_if_empty(self, folder: str) -> None:
        """Not every store can do this atomically, and an empty folder does no harm."""

    def for_tasks(self, seconds: float = math.inf, *, writing: bool = False) -> ArrowFiles | None:
        """On S3, pyarrow is lent the credentials that Hadoop has found, if they will last so long."""
        if not self.root.startswith("s3a://"):
            return None
        bucket = self.root.split("/")[2]

        def setting(name: str) -> Any:
            return (
                self._conf.get(f"fs.s3a.bucket.{bucket}.{name}") or self._conf.get(f"fs.s3a.{name}") or None
            )

        encryption = setting("encryption.algorithm") or setting("server-side-encryption-algorithm") or ""
        if writing and encryption:  # pyarrow cannot ask the store to encrypt
            return None
        if "CSE" in encryption or encryption == "SSE-C" or setting("requester.pays.enabled") == "true":
            return None
        if (
            setting("custom.signers")
            or setting("accesspoint.arn")
            or not (lent := _credentials(self._system))
        ):
            return None
        access_key, secret_key, token, expiry = lent
        # Hadoop could not renew a token from its settings either.
        if token and token != setting("session.token") and expiry < time.time() + seconds:
            return None
        system = fs.S3FileSystem(
            access_key=access_key,
            secret_key=secret_key,
            session_token=token,
            region=setting("endpoint.region") or files.s3_region(bucket, setting("endpoint")),
            endpoint_override=setting("endpoint"),
            scheme="http" if setting("connection.ssl.enabled") == "false" else "https",
        )
        direct = ArrowFiles(system, f"s3a://{bucket}", bucket)
        try:
            direct.stat(self.root)
        except OSError:
            return None
        return direct


def _credentials(system: Any) -> tuple[str, str, str | None, float] | None:
    """Those of an S3A file system: the two keys, any token, and when that expires, or 0 if it is not told."""
    with suppress(Py4JError):
        provider = system.shareCredentials("elemspark")
        try:
            if "resolveCredentials" not in dir(provider):  # up to Hadoop 3.3
                credentials = provider.getCredentials()
                token = credentials.getSessionToken() if "getSessionToken" in dir(credentials) else None
                keys, expiry = (credentials.getAWSAccessKeyId(), credentials.getAWSSecretKey()), 0
            else:
                credentials = provider.resolveCredentials()
                token = credentials.sessionToken() if "sessionToken" in dir(credentials) else None
                end = credentials.expirationTime().orElse(None) if token else None
                keys, expiry = (
                    (credentials.accessKeyId(), credentials.secretAccessKey()),
                    end.getEpochSecond() if end else 0,
                )
        finally:
            provider.close()
        return (*keys, token, expiry) if all(keys) else None
    return None


def _entry(status: Any) -> Entry:
    path = status.getPath().toString()
    return Entry(path, status.isDirectory(), status.getLen(), status.getModificationTime() / 1000)


@contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        text = error.java_exception.toString()
        raise (FileNotFoundError if "FileNotFoundException" in text else OSError)(
            redact(headline(text))
        ) from error
    except IllegalArgumentException as error:  # as for a colon in a name
        raise OSError(redact(headline(error))) from error


def spark_path(path: str) -> str:
    """A local path must say so, or Spark would look for it on the default file system."""
    return path if files.split_uri(path)[0] else f"file:{path}"


def to_load(path: str) -> str:
    """A path from `locate`, in which Spark's readers will see no wildcard."""
    return literal(spark_path(path))
