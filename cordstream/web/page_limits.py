"""How often one address may ask the listener for pages."""

import time
from collections import Counter
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from cordstream.config.sections import PageSettings
from cordstream.profiles.networks import is_internal

UNKNOWN_ADDRESS = ""
_SHARED = 10  # times the rate, for all whose address is unknown


class RateLimit:
    """Counts each second's requests by address.

    Behind a proxy that gives no address, all readers look alike. Then only the requests that name
    nobody we may answer for are counted, which is what guessing ids leads to.
    """

    def __init__(self, settings: PageSettings) -> None:
        self._rate, self._header = settings.rate, (settings.address_header or "").lower()
        self._second, self._counts = 0, Counter[str]()

    def address(self, scope: Any, headers: Any) -> str:
        """Only a proxy on our own network is believed, and only about the hop before it."""
        peer = _outside(scope.client.rpartition(":")[0])
        if peer and not self._header:
            return peer
        hops = headers.get(self._header or "x-forwarded-for")
        return (
            next(filter(None, map(_outside, hops[-200:].split(",")[::-1])), peer) if hops else peer
        )

    def allows(self, address: str) -> bool:
        if self._second != (second := int(time.monotonic())):
            self._second, self._counts = second, Counter()
        if address == UNKNOWN_ADDRESS:
            return self._counts[address] < _SHARED * self._rate
        self._counts[address] += 1
        return self._counts[address] <= self._rate

    def missed(self, address: str) -> None:
        self._counts[address] += address == UNKNOWN_ADDRESS


@lru_cache(100_000)
def _outside(text: str) -> str:
    """An address on the internet, or else "". One IPv6 customer has a whole /64."""
    try:
        address = ip_address(text.strip(" []"))
    except ValueError:
        return UNKNOWN_ADDRESS
    address = getattr(address, "ipv4_mapped", None) or address
    return UNKNOWN_ADDRESS if is_internal(str(address)) else address.packed[:8].hex()
