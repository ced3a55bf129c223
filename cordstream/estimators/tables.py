"""Arrays and data frames as ranks. A plain number is a rank; anything else names a level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from cordstream.compiled import Array, kernel
from cordstream.schema.errors import InputError, shorten
from cordstream.schema.limits import MAX_LEVELS
from cordstream.schema.topics import UNKNOWN, Level, Schema, Topic


class Categories(NamedTuple):
    """What the codes of a column of categories or words stand for."""

    levels: list[Level]
    ordered: bool


@dataclass(frozen=True)
class Table:
    """The user's `X`, before any schema is applied."""

    codes: Array  # uint8 [row, column], C order; `X` itself where it already was that
    names: list[str] | None  # of a frame's columns
    categories: dict[int, Categories]  # by column; the other columns hold ranks

    @classmethod
    def read(cls, X: Any, wanted: Sequence[str] | None = None) -> Self:
        """Of a frame with named columns, only the `wanted` ones are read, in that order."""
        if sparse.issparse(X):
            raise InputError("sparse input is not supported; pass X.astype('int8').toarray()")
        if hasattr(X, "columns"):
            given = list(getattr(X, "column_names", X.columns))
            _check_shape((len(X), len(given)))
            if len(set(given)) < len(given):
                raise InputError("the columns of X need distinct names")
            named = all(isinstance(name, str) for name in given)
            names = list(wanted) if named and wanted else given
            if absent := [name for name in names if name not in given]:
                raise InputError(f"X has no column for the topic {shorten(absent[0])}")
            return cls._of_columns([X[name] for name in names], names if named else None)
        array = np.asarray(X)
        if array.dtype.kind == "U" and not isinstance(X, np.ndarray):
            array = np.asarray(X, object)  # or numbers beside words would become words
        _check_shape(array.shape)
        if array.dtype.kind in "OU":
            return cls._of_columns([column.tolist() for column in array.T], None)
        return cls(_ranks(array, "X"), None, {})

    @classmethod
    def _of_columns(cls, columns: list[Any], names: list[str] | None) -> Self:
        codes, categories = np.empty((len(columns), len(columns[0])), np.uint8), {}
        for t, column in enumerate(columns):
            where = f"column {shorten(names[t] if names else t)}"
            codes[t], found = _read_column(column, where)
            if found:
                categories[t] = found
        return cls(np.ascontiguousarray(codes.T), names, categories)

    def highest_rank(self) -> int:
        """Over the columns that hold ranks; -1 if all is unknown."""
        ranks = np.delete(self.codes, list(self.categories), 1) if self.categories else self.codes
        return int((ranks + np.uint8(1)).max(initial=0)) - 1

    def ranks(self, schema: Schema) -> Array:
        """Categories become ranks by name, so their order in this table does not matter."""
        ranks = self.codes.copy() if self.categories else self.codes
        for t, categories in self.categories.items():
            ranks[:, t] = _recode(self.codes[:, t], categories.levels, schema.topics[t])
        return ranks


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"X needs a row per user and a column per topic, not the shape {shape}. "
            "Reshape your data: one profile is X.reshape(1, -1)"
        )
    if not shape[1]:
        raise InputError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _ranks(array: Array, where: str) -> Array:
    """Numbers as uint8 ranks, in at most one pass."""
    if array.dtype.kind not in "biuf":
        problem = "Complex data not supported: " * (array.dtype.kind == "c")
        raise InputError(f"{problem}{where} must hold ranks or levels, not {array.dtype}")
    if array.dtype.itemsize == 1 and (array.dtype.kind != "i" or array.min(initial=0) >= -1):
        return np.ascontiguousarray(array).view(np.uint8)
    if array.dtype.char in "eg" or not array.dtype.isnative:
        array = array.astype(float)
    layout: Any = "F" if array.flags.f_contiguous else "C"
    values, ranks = array.ravel(layout).view(), np.empty(array.size, np.uint8)
    values.flags.writeable = False  # either kind of array then uses the same compiled code
    if not _narrow(values, ranks):
        right = np.isin(values, np.arange(-1, MAX_LEVELS)) | np.isnan(values)
        raise InputError(
            f"{where} must hold whole ranks from 0 to {MAX_LEVELS - 1}, or NaN or -1 for unknown, "
            f"not {values[~right][0]}"
        )
    return np.ascontiguousarray(ranks.reshape(array.shape, order=layout))


def _read_column(column: Any, where: str) -> tuple[Array, Categories | None]:
    """pandas and polars both hand a column to Arrow, with its categories and missing values."""
    import pyarrow as pa  # slow to load, and arrays of numbers do without it

    try:
        streamed = hasattr(column, "__arrow_c_stream__")
        values = pa.chunked_array(column if streamed else [pa.array(column, from_pandas=True)])
        values = values.combine_chunks()
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{where} must hold only ranks or only levels: {error}") from None
    kind = values.type
    if pa.types.is_boolean(kind) or pa.types.is_null(kind):
        values = values.cast(pa.int8())
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind) or kind == pa.string_view():
        values = values.cast(pa.large_string()).dictionary_encode()
    if not pa.types.is_dictionary(values.type):
        return _ranks(values.to_numpy(zero_copy_only=False), where), None
    if len(values.dictionary) > MAX_LEVELS:
        raise InputError(
            f"{where} has {len(values.dictionary):,} levels; the limit is {MAX_LEVELS}"
        )
    # Arrow has no word for some of pandas' categories, such as the intervals of `cut`.
    own = getattr(column.dtype, "categories", None) if hasattr(column, "iloc") else None
    levels = values.dictionary.to_pylist() if own is None else own.tolist()
    if not all(type(level) in (int, float) for level in levels):
        levels = list(map(str, levels))
    codes = values.indices.cast(pa.uint8()).fill_null(UNKNOWN).to_numpy()
    return codes, Categories(levels, values.type.ordered)


def _recode(codes: Array, levels: list[Level], topic: Topic) -> Array:
    ranks = np.full(256, UNKNOWN, np.uint8)
    for code, level in enumerate(levels):
        if level in topic.levels:
            ranks[code] = topic.levels.index(level)
        elif (codes == code).any():
            raise InputError(
                f"topic {shorten(topic.name)} has no level {shorten(level)}; "
                f"its levels are {shorten(list(topic.levels), 120)}"
            )
    return np.asarray(ranks[codes])


@kernel
def _narrow(values: Array, ranks: Array) -> bool:
    """Whether every value was a rank or unknown. It has no branch, so that it vectorises."""
    wrong = 0
    for i in range(len(values)):
        value = np.float64(values[i] if values[i] == values[i] else -1.0)
        rank = np.int32(min(max(value, -1.0), MAX_LEVELS - 1.0))
        wrong |= rank != value
        ranks[i] = rank & 255
    return not wrong
