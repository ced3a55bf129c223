"""Every user's membership as Parquet, written a row group at a time."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from cordstream.records.record import last_seen
from cordstream.schema.topics import UNKNOWN
from cordstream.transports.exports import COLUMNS, OF_PARQUET, Chunk, Export

_GROUP_BYTES = 32 * 2**20
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_NAME, _TIME = pa.dictionary(pa.int16(), pa.string()), pa.timestamp("ms", "UTC")


def write_parquet(export: Export, file: BinaryIO) -> None:
    fields = {name: _TYPES[kind] for name, kind in COLUMNS.items()} | {"core": pa.bool_()}
    fields |= zip(OF_PARQUET, (_NAME, _NAME, pa.list_(pa.string()), _TIME), strict=True)
    for name, topic in zip(export.topic_columns, export.topics, strict=True):
        names = pa.dictionary(pa.int8(), pa.string(), ordered=topic.ordered)
        fields[name] = pa.array(topic.levels).type if topic.numeric else names
    schema, waiting = pa.schema(fields), list[Any]()
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for chunk in export.chunks():
            columns = zip(_columns(export, chunk), schema.types, strict=True)
            waiting.append(
                pa.record_batch([one.cast(kind) for one, kind in columns], schema=schema)
            )
            if sum(batch.nbytes for batch in waiting) > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting.clear()
        writer.write_table(pa.Table.from_batches(waiting, schema))


def _columns(export: Export, chunk: Chunk) -> list[Any]:
    users, rows, lists = chunk.users, chunk.scored.rows, chunk.scored.audiences
    columns = [pa.array(users.ids.strings()), *map(pa.array, chunk.numbers().values())]
    names = pa.array(export.names.values(), pa.string())
    for ids in (rows["first"], rows["second"]):
        places = pa.array(np.searchsorted([*export.names], ids), mask=ids == 0)
        columns.append(pa.DictionaryArray.from_arrays(places, names))
    ends = lists.ends if lists else np.zeros(len(users) + 1, int)
    audiences = pa.array(lists.ids[lists.which] if lists else [], pa.string())
    columns.append(pa.ListArray.from_arrays(ends, audiences))
    columns.append(pa.array(last_seen(users.records), _TIME))
    for topic, ranks in zip(export.topics, users.levels.T, strict=False):
        places, levels = (
            pa.array(ranks.astype(np.int8), mask=ranks == UNKNOWN),
            pa.array(topic.levels),
        )
        columns.append(
            levels.take(places)
            if topic.numeric
            else pa.DictionaryArray.from_arrays(places, levels, ordered=topic.ordered)
        )
    return columns
