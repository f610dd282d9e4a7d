"""A table that is appended to, compacted and deleted from, as a folder, in Delta or in Iceberg."""

import itertools

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest


class Folder:
    """`rows` is what the table should hold. Each row has a number of its own in `row_id`."""

    def __init__(self, path):
        self.path, self.rows, self._names = path, pd.DataFrame(), itertools.count()

    def append(self, frame):
        self._append(pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata())
        self.rows = pd.concat([self.rows, frame], ignore_index=True)

    def delete(self, first, last):
        """The rows whose numbers lie between these."""
        self._delete(first, last)
        self.rows = self.rows[~self.rows.row_id.between(first, last)]

    def compact(self):
        files = sorted(self.path.glob("*.parquet"))[-3:]
        self._append(pa.concat_tables(map(pq.read_table, files)))
        for file in files:
            file.unlink()

    def _append(self, table):
        self.path.mkdir(exist_ok=True)
        pq.write_table(table, self.path / f"{next(self._names):04}.parquet")

    def _delete(self, first, last):
        for file in self.path.glob("*.parquet"):
            table = pq.read_table(file)
            kept = table.filter((pc.field("row_id") < first) | (pc.field("row_id") > last))
            if not len(kept):
                file.unlink()
            elif len(kept) < len(table):
                pq.write_table(kept, file)


class Delta(Folder):
    def __init__(self, path):
        super().__init__(path)
        self.library = pytest.importorskip("deltalake")

    def compact(self):
        self.library.DeltaTable(self.path).optimize.compact()

    def _append(self, table):
        self.library.write_deltalake(self.path, table, mode="append", schema_mode="merge")

    def _delete(self, first, last):
        self.library.DeltaTable(self.path).delete(f"row_id >= {first} AND row_id <= {last}")


class Iceberg(Folder):
    def __init__(self, path):
        super().__init__(path)
        catalogs = pytest.importorskip("pyiceberg.catalog.sql")
        self.catalog, self.table = catalogs.SqlCatalog("test", uri=f"sqlite:///{path}.db"), None
        self.catalog.create_namespace("db")

    def compact(self):
        """pyiceberg has no compaction, so this commits an overwrite as one."""
        from pyiceberg.io.pyarrow import _dataframe_to_data_files
        from pyiceberg.table.snapshots import Operation

        table, scan = self.table, self.table.scan()
        with table.transaction() as change:
            with change.update_snapshot().overwrite() as rewrite:
                for task in scan.plan_files():
                    rewrite.delete_data_file(task.file)
                for file in _dataframe_to_data_files(table.metadata, scan.to_arrow(), table.io):
                    rewrite.append_data_file(file)
            snapshot = next(update.snapshot for update in change._updates if hasattr(update, "snapshot"))
            object.__setattr__(snapshot.summary, "operation", Operation.REPLACE)

    def _append(self, table):
        self.table = self.table or self.catalog.create_table("db.rows", table.schema, f"file://{self.path}")
        self.table.append(table)

    def _delete(self, first, last):
        self.table.delete(f"row_id >= {first} AND row_id <= {last}")


FORMS = {"folder": Folder, "delta": Delta, "iceberg": Iceberg}
