"""Rows as Arrow batches with real types, and as Parquet."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import pyarrow
import pyarrow.parquet
from msgspec import Struct
from msgspec import inspect as kinds

from sitesweep.answers.rows import TIME_COLUMNS

ROW_GROUP_BYTES = 32 * 2**20

_TIME = pyarrow.timestamp("ms", "UTC")
_SCALARS = {kinds.IntType: pyarrow.int64(), kinds.FloatType: pyarrow.float64(), kinds.BoolType: pyarrow.bool_()}


def _arrow_type(kind: kinds.Type) -> Any:
    match kind:
        case kinds.UnionType():
            return _arrow_type(next(each for each in kind.types if not isinstance(each, kinds.NoneType)))
        case kinds.ListType() | kinds.VarTupleType():
            return pyarrow.list_(_arrow_type(kind.item_type))
        case kinds.DictType():
            return pyarrow.map_(pyarrow.string(), _arrow_type(kind.value_type))
        case kinds.StructType():
            return pyarrow.struct([(field.name, _arrow_type(field.type)) for field in kind.fields])
    return _SCALARS.get(type(kind), pyarrow.string())


class Columns:
    def __init__(self, row: type[Struct]) -> None:
        self._as_built = _arrow_type(kinds.type_info(row))  # times are still text
        self.schema = pyarrow.schema(
            [(each.name, _TIME if each.name in TIME_COLUMNS else each.type) for each in self._as_built]
        )

    def batch(self, rows: Sequence[Struct]) -> Any:
        array = pyarrow.array(msgspec.to_builtins(rows), self._as_built)
        return pyarrow.RecordBatch.from_struct_array(array).cast(self.schema)

    def reader(self, batches: Iterable[Sequence[Struct]]) -> Any:
        return pyarrow.RecordBatchReader.from_batches(self.schema, map(self.batch, batches))


class _DrainableFile(io.RawIOBase):
    """A file whose bytes can be taken away as they are written."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        data, self._chunks = b"".join(self._chunks), []
        return data


class ParquetWriter:
    def __init__(self, row: type[Struct]) -> None:
        self._columns, self._output = Columns(row), _DrainableFile()
        self._file = pyarrow.parquet.ParquetWriter(self._output, self._columns.schema, compression="zstd")
        self._rows: list[Struct] = []
        self._group: list[Any] = []

    def start(self) -> bytes:
        return b""

    def write(self, rows: Sequence[Struct]) -> bytes:
        self._rows += rows
        if len(self._rows) >= 1000:  # a small batch costs nearly as much as a large one
            self._convert()
            if sum(batch.nbytes for batch in self._group) >= ROW_GROUP_BYTES:
                self._write_group()
        return self._output.take()

    def end(self, warnings: Sequence[str] = ()) -> Iterator[bytes]:
        self._convert()
        self._write_group()
        self._file.close()
        yield self._output.take()

    def _convert(self) -> None:
        self._group.append(self._columns.batch(self._rows))
        self._rows = []

    def _write_group(self) -> None:
        self._file.write_table(pyarrow.Table.from_batches(self._group, self._columns.schema))
        self._group = []
