"""The fields of an access log that need more than a name: who asked, and for what."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from cordstream.profiles.columns import Column, as_text, distinct
from cordstream.profiles.networks import is_internal

_ADDRESS = re.compile(
    r"(?i)(?:::ffff:)?(?P<v4>[0-9]{1,3}(?:\.[0-9]{1,3}){3})(?::[0-9]+)?"
    r"|\[(?P<bracketed>[0-9a-f:.]+)\](?::[0-9]+)?|(?P<v6>[0-9a-f]*(?::[0-9a-f.]*){2,})"
)
_SEPARATORS = re.compile(r'(?:[\s,;+"]|%20|%2C|^\[(?=")|(?<=")\])+', re.IGNORECASE)


def clients(peers: Column, forwarded: Column) -> Column:
    """Each request's first sender, from the list of proxies and the address that connected.

    >>> chains = pa.array(["192.0.2.1, 198.51.100.2", "unknown, 10.1.1.1, 192.0.2.7:4711", "-"])
    >>> clients(pa.array(["10.0.0.5", "10.0.0.5", "192.0.2.9"]), chains).to_pylist()
    ['192.0.2.1', '192.0.2.7', '192.0.2.9']
    """
    chains = peers = as_text(peers)
    if forwarded.null_count < len(forwarded):
        chains = pc.binary_join_element_wise(as_text(forwarded), peers, " ")
    cells, which = distinct(chains)
    if not pc.any(pc.match_substring_regex(cells, r"[ ,+%\[]|\.[0-9]+:|^::ffff:")).as_py():
        return peers
    return pa.array(map(_client, cells.to_pylist()), pa.string(), size=len(cells)).take(which)


@lru_cache(65536)
def _client(chain: str) -> str:
    """An internal address comes second, since many people have the same one."""
    hops = [hop for hop in _SEPARATORS.split(chain) if hop not in ("", "-", "unknown")]
    addresses = [found[str(found.lastgroup)] for found in map(_ADDRESS.fullmatch, hops) if found]
    public = [address for address in addresses if not is_internal(address)]
    return (public or addresses or hops[-1:] or [""])[0]


def part_of_request(cells: Column, part: str) -> Column:
    """The `method` or the `path`, from cells that hold either that or a whole request line."""
    if cells.null_count == len(cells) or not pa.types.is_string(cells.type):
        return cells
    if not pc.any(pc.match_substring(cells, " ")).as_py():
        return cells
    kept = r"\1" if part == "method" else r"\2"
    return pc.replace_substring_regex(cells, r"^\s*([A-Za-z]+) (\S+).*$", kept)
