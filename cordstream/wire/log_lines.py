"""Lines of text to columns: access logs, and Snowplow's enriched events.

Each function gives a Chunk whose places are indexes into the list that it was given.
"""

from collections.abc import Iterable, Sequence
from urllib.parse import unquote_plus

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cordstream.profiles.columns import Chunk, Column, Sieve, distinct, flags
from cordstream.profiles.times import LOG_TIME
from cordstream.profiles.words import squeeze
from cordstream.schema.batch import Rejection
from cordstream.schema.texts import Texts
from cordstream.wire import log_tokens

LOG_FIELDS = (
    "client",
    "forwarded",
    "login",
    "time",
    "method",
    "path",
    "status",
    "referrer",
    "agent",
)
SNOWPLOW_WIDTH = 131
SNOWPLOW_FIELDS = {
    "app_id": 0,
    "platform": 1,
    "collector_tstamp": 3,
    "dvce_created_tstamp": 4,
    "event": 5,
    "event_id": 6,
    "user_id": 12,
    "user_ipaddress": 13,
    "domain_userid": 15,
    "network_userid": 17,
    "page_url": 29,
    "page_title": 30,
    "page_urlhost": 33,
    "page_urlpath": 35,
    "se_category": 53,
    "se_action": 54,
    "se_label": 55,
    "se_property": 56,
    "se_value": 57,
    "unstruct_event": 58,
    "useragent": 77,
    "domain_sessionid": 123,
    "derived_tstamp": 124,
    "event_name": 126,
    "event_fingerprint": 129,
}


def split_snowplow(lines: Sequence[bytes], names: Iterable[str]) -> Chunk:
    """Enriched events: tab-separated, with neither header nor quoting."""
    cells = pc.split_pattern(pa.array(lines, pa.binary()), b"\t")
    whole = flags(pc.equal(pc.list_value_length(cells), SNOWPLOW_WIDTH))
    reason = f"not the {SNOWPLOW_WIDTH} fields of a Snowplow enriched event"
    rejections = [Rejection(place, reason) for place in np.flatnonzero(~whole).tolist()]
    starts = cells.offsets.to_numpy()[:-1][whole]
    columns = {
        name: _decoded(cells.values.take(starts + SNOWPLOW_FIELDS[name]))
        for name in names
        if name in SNOWPLOW_FIELDS
    }
    return Chunk(columns, np.flatnonzero(whole), rejections)


def split_log(lines: Sequence[bytes], names: Iterable[str]) -> Chunk:
    """Common and Combined Log Format, and the logs of HAProxy and of AWS's load balancers."""
    text = Texts.of(lines)
    starts, sizes = np.zeros((2, log_tokens.AGENT + 1, len(lines)), np.int64)
    scratch = np.empty((2, log_tokens.MOST_TOKENS), np.int64)
    log_tokens.find_fields(text.data, text.starts, text.sizes, scratch, starts, sizes)

    def field(at: int) -> Column:
        return _column(Texts(text.data, starts[at], sizes[at]))

    places = {
        "client": log_tokens.CLIENT,
        "forwarded": log_tokens.FORWARDED,
        "login": log_tokens.LOGIN,
    }
    places |= {"referrer": log_tokens.REFERRER, "agent": log_tokens.AGENT}
    columns = {name: field(at) for name, at in places.items() if name in names and sizes[at].any()}
    columns["time"], columns["status"] = _times(field(log_tokens.TIME)), field(log_tokens.STATUS)
    words = pc.split_pattern(
        pc.binary_join_element_wise(field(log_tokens.REQUEST), "", " "), " ", max_splits=2
    )
    columns["method"], columns["path"] = pc.list_element(words, 0), pc.list_element(words, 1)
    sieve = Sieve(chunk := Chunk(columns, np.arange(len(lines))))
    known = (sizes[log_tokens.STATUS] > 0) & ~flags(columns["time"].is_null())
    sieve.reject(~known, "not a line of an access log in any known format")
    chunk.rejections = sieve.rejections
    return chunk.where(sieve.good)


def _times(cells: Column) -> Column:
    """In a log's own format; or with milliseconds and no zone, as in HAProxy's; or in ISO 8601."""
    stamps, which = distinct(cells)
    times = pc.strptime(stamps, LOG_TIME, "s", True)
    for size, form in ((20, LOG_TIME[:-3]), (19, "%Y-%m-%dT%H:%M:%S")):
        if times.null_count:
            seconds = pc.strptime(pc.utf8_slice_codeunits(stamps, 0, size), form, "s", True)
            times = pc.coalesce(times, seconds.cast(times.type))
    return times.take(which)


def split_w3c(lines: Sequence[bytes], fields: Sequence[str], names: Iterable[str]) -> Chunk:
    """The W3C format of IIS and CloudFront, whose columns are named by a `#Fields` line."""
    text, places = Texts.of(lines), {squeeze(field): at for at, field in enumerate(fields)}
    starts, sizes = np.zeros((2, len(lines), len(fields) + 1), np.int64)
    widths = np.empty(len(lines), np.int64)
    log_tokens.find_cells(text.data, text.starts, text.sizes, starts, sizes, widths)
    columns = {}
    for name in names:
        if (at := places.get(squeeze(name))) is not None:
            columns[name] = _column(Texts(text.data, starts[:, at].copy(), sizes[:, at].copy()))
            if squeeze(name).endswith("useragent"):  # its spaces are encoded
                agents, which = distinct(columns[name])
                columns[name] = pa.array(map(unquote_plus, agents.to_pylist()), "utf8").take(which)
    sieve = Sieve(chunk := Chunk(columns, np.arange(len(lines))))
    sieve.drop(np.array([line.startswith(b"#") for line in lines], bool))
    sieve.reject(widths != len(fields), f"not the {len(fields)} fields that `#Fields` names")
    chunk.rejections = sieve.rejections
    return chunk.where(sieve.good)


def w3c_fields(line: str) -> list[str] | None:
    """
    >>> w3c_fields("#Fields: date c-ip"), w3c_fields("#Version: 1.0")
    (['date', 'c-ip'], None)
    """
    return line[8:].split() if line[:8].lower() == "#fields:" else None


def _column(texts: Texts) -> Column:
    bounds = np.concatenate([[0], np.cumsum(texts.sizes)]).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(texts.packed())]
    return _decoded(pa.Array.from_buffers(pa.binary(), len(texts), buffers))


def _decoded(cells: Column) -> Column:
    """Servers log whatever bytes a client sent. Those outside UTF-8 are escaped, as Apache does."""
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([cell.decode(errors="backslashreplace") for cell in cells.to_pylist()])
