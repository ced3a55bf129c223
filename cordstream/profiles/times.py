"""Columns of times, read as Unix milliseconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles.columns import Column, Sieve, as_text, mapped
from cordstream.profiles.words import fold, is_unknown, number
from cordstream.schema.errors import shorten
from cordstream.schema.limits import MAX_AHEAD_MS

MISSING = -1
_UNREADABLE = -2
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PLAIN_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}"
    rf"|(?:[0-9]{{1,2}}[-/ ]{_MONTH}|{_MONTH} [0-9]{{1,2}}),?[-/ ][0-9]{{4}})(?![0-9])"
)
LOG_TIME = "%d/%b/%Y:%H:%M:%S %z"
_UNITS = {"s": 1000, "ms": 1}


def read_times(
    column: Column, form: str | None, now_ms: int, sieve: Sieve, hint: str = ""
) -> Array:
    """int64, or MISSING. A time without a zone is UTC. Rows with a bad time are rejected."""
    times = _milliseconds(column, form)
    expected = (
        f"in the format {form!r}"
        if form
        else "Unix time, or a date that starts with its year or names its month"
    )
    sieve.reject(
        (times < 0) & (times != MISSING),
        lambda row: (
            f"the time {shorten(as_text(column[row : row + 1])[0].as_py())} is not {expected}"
            + hint
        ),
    )
    sieve.reject(times > now_ms + MAX_AHEAD_MS, "the time is over a day ahead")
    return times


def _milliseconds(column: Column, form: str | None) -> Array:
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _from_stamps(column)
    if form is None or form in _UNITS:
        # Whole columns go through Arrow. The first cell picks the cast, as failed ones are slow.
        if pa.types.is_string(column.type):
            column = pc.if_else(pc.equal(column, ""), None, column)
        first = "".join(as_text(column.drop_null()[:1]).to_pylist())
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if number(first) is not None:
                values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
                return _from_numbers(values, form)
            if re.match(r"[0-9]{2}/[A-Za-z]{3}/", first) and form is None:
                return _from_stamps(pc.strptime(column, LOG_TIME, "s"))
            if first and form is None:
                column = pc.replace_substring(column, " UTC", "Z") if "UTC" in first else column
                first = first.replace(" UTC", "Z")
                zone = "UTC" if set(first[10:]) & set("Z+-") else None
                return _from_stamps(column.cast(pa.timestamp("ns", zone)))
    return mapped(column, partial(_from_text, form), np.int64)


def _from_stamps(stamps: Column) -> Array:
    stamps = stamps.cast(pa.timestamp("ms", getattr(stamps.type, "tz", None)), safe=False)
    return np.asarray(pc.fill_null(stamps.cast(pa.int64()), MISSING).to_numpy())


def _from_numbers(values: Array, unit: str | None) -> Array:
    """Without a unit the size tells it: since 1973, no two units give a date in this era."""
    if unit:
        times = np.clip(values, -1e15, 1e15) * _UNITS[unit]
    elif len(values) and values.min() >= 1e11 and values.max() < 1e14:
        return values.astype(np.int64)
    else:
        times = values * np.array([1e3, 1, 1e-3, 1e-6])[np.digitize(values, [1e11, 1e14, 1e17])]
        times[(values >= 19700101) & (values <= 21001231)] = _UNREADABLE  # a date, perhaps
    times = np.where(times < 0, _UNREADABLE, np.minimum(times, 2.0**62))
    return np.where(np.isnan(times), MISSING, np.rint(times)).astype(np.int64)


def _moment(folded: str) -> datetime:
    """Any spelling that leaves no doubt: one that starts with the year, or names the month."""
    text = re.sub(r"(?:gmt|utc)(?=[+-])|(?<=[0-9]{4}) (?:gmt|utc)$", "", folded).upper()
    with suppress(ValueError):
        return datetime.fromisoformat(text.removesuffix(" UTC"))
    if not _PLAIN_DATE.match(folded):
        raise ValueError(text)
    moment: datetime = dateutil.parser.parse(re.sub(r"(/[0-9]{4}):", r"\1 ", text), tzinfos=_zone)
    return moment


def _zone(name: str | None, offset_s: int | None) -> tzinfo:
    if offset_s is None and name not in (None, "UTC", "GMT", "Z"):
        raise ValueError(name)  # such as CST, which stands for several zones
    return timezone(timedelta(seconds=offset_s or 0))


def _from_text(form: str | None, cell: str) -> int:
    if is_unknown(folded := fold(cell)):
        return MISSING
    strptime = form is not None and form not in _UNITS
    if not strptime and (value := number(folded)) is not None:
        return int(_from_numbers(np.array([value]), form)[0])
    try:
        moment = datetime.strptime(cell.strip(), form) if form and strptime else _moment(folded)
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000 + 1e-3)
    except ValueError, OverflowError, re.error:
        return _UNREADABLE
