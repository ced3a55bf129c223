"""What the daemon tells its HTTP processes."""

import msgspec

from cordstream.commands.channel import Address
from cordstream.config.sections import HttpSettings, LogSettings, PageSettings
from cordstream.schema.units import Secret


class Launch(msgspec.Struct, kw_only=True):
    folder: str
    host: str
    port: int
    http: HttpSettings
    page: PageSettings | None  # if set, they serve pages, and not the API
    log: LogSettings
    pseudonym_key: Secret | None
    ids_are_addresses: bool
    iab_topics: dict[str, tuple[str, int]]
    daemon: Address
