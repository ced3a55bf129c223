"""Which fields of an event play which role."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from cordstream.profiles.columns import Chunk, Column, as_text, trimmed
from cordstream.profiles.settings import EventSettings, Field
from cordstream.profiles.words import Names, column_for, fold

ROLES = ("user", "topic", "url", "article", "time", "id", "type", "agent", "dwell")
_STRUCTURED = (
    "topic",
    "consent",
    "gpc",
    "segment_consent",
    "rudderstack_consent",
    "snowplow_consent",
)

_SEGMENT: dict[str, Field] = {
    "user": ("userId", "anonymousId"),
    "topic": ("category", "properties.category"),
    "url": ("properties.url", "context.page.url", "properties.path", "context.page.path"),
    "time": ("timestamp", "originalTimestamp"),
    "id": "messageId",
    "type": "type",
    "agent": "context.userAgent",
    "previous": "previousId",
    "segment_consent": "context.consent",
    "rudderstack_consent": "context.consentManagement",
}
_PRESETS: dict[str, dict[str, Field]] = {
    "segment": _SEGMENT,
    "rudderstack": _SEGMENT,
    "snowplow": {
        "user": ("user_id", "domain_userid", "network_userid"),
        "url": ("page_url", "page_urlpath"),
        "time": ("derived_tstamp", "collector_tstamp"),
        "id": "event_id",
        "type": "event",
        "agent": "useragent",
        "snowplow_consent": "unstruct_event",
    },
    "log": {"user": "client", "url": "path", "time": "time", "agent": "agent"},
}
_VIEWS = {
    "segment": ("page", "screen"),
    "rudderstack": ("page", "screen"),
    "snowplow": ("page_view",),
}
PLAIN: dict[str, Field] = {
    "user": ("user", "anonymous_id"),
    "topic": "topic",
    "url": "url",
    "time": "ts",
    "id": "event_id",
}
_SIGNALS = ("consent", "gpc")  # under these names, with any preset that has named fields
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True, slots=True)
class Fields:
    """Per role, the alternatives in order. Each is a field's name, or a template of some."""

    roles: dict[str, tuple[str, ...]]
    types: tuple[str, ...] | None

    @classmethod
    def choose(
        cls, settings: EventSettings, columns: Sequence[str] | None = None, is_open: bool = False
    ) -> "Fields":
        """The config first, then its preset, or else the usual names among a file's `columns`.

        An open file, such as JSON lines, may later have fields that are not among its columns.

        >>> Fields.choose(EventSettings(time=""), ["Visitor ID", "url", "ts"]).roles
        {'user': ('Visitor ID',), 'url': ('url',)}
        """
        usual: dict[str, Field | None]
        if settings.preset:
            usual = {**_PRESETS[settings.preset]}
        else:
            usual = {**PLAIN} if columns is None else _among(columns, is_open)
        if settings.preset not in ("log", "snowplow"):
            known = None if columns is None or is_open else Names(columns)
            usual |= {name: name for name in _SIGNALS if not known or known.find(name) is not None}
        if not settings.preset and (settings.topic or settings.url):
            usual["topic"] = None
            usual["url"] = usual.get("url") if settings.rules or settings.articles else None
        given = {role: getattr(settings, role) for role in ROLES}
        chosen = usual | {role: field for role, field in given.items() if field is not None}
        roles = {
            role: (one,) if isinstance(one, str) else one for role, one in chosen.items() if one
        }
        return cls(roles, settings.types or _VIEWS.get(settings.preset or ""))

    @property
    def structured(self) -> list[str]:
        """The fields that may hold a list or an object."""
        return [name for role in _STRUCTURED if role in self for name in self.names(role)]

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def names(self, role: str | None = None) -> list[str]:
        """The fields that one role needs, or that all do."""
        roles = [self.roles[role]] if role else self.roles.values()
        names = (name for role in roles for one in role for name in _parts(one)[1::2])
        return list(dict.fromkeys(names))

    def alternatives(self, role: str, chunk: Chunk) -> list[Column]:
        return [_fill(one, chunk.columns.__getitem__) for one in self.roles.get(role, ())]

    def read(self, role: str, chunk: Chunk) -> Column:
        return first_filled(self.alternatives(role, chunk))


def first_filled(columns: Sequence[Column]) -> Column:
    first, *others = [one for one in columns if one.null_count < len(one)] or columns[:1]
    for other in others:
        first = trimmed(first)
        first = pc.if_else(pc.equal(first, ""), as_text(other), first)
    return first


def _among(columns: Sequence[str], is_open: bool) -> dict[str, Field | None]:
    usual: dict[str, Field | None] = {role: column_for(role, columns) for role in (*PLAIN, "agent")}
    user, device = column_for("user", columns), column_for("device", columns)
    if device and user == device:  # there is no column of logins
        user = "user"
    if is_open and (user or device):
        device = device or "anonymous_id"
        usual |= {role: usual[role] or PLAIN[role] for role in ("time", "id")}
    if device and user and device != user:  # as the presets do
        usual["user"] = (user, device)
    if usual["topic"] and fold(str(usual["url"])) == "page":  # a page number, as likely
        usual["url"] = None
    return usual


def _parts(field: str) -> list[str]:
    """Literal text and names in turn."""
    parts = _PLACEHOLDER.split(field)
    return parts if len(parts) > 1 else ["", field, ""]


def _fill(field: str, column: Callable[[str], Column]) -> Column:
    """A template is empty where all its fields are."""
    parts = _parts(field)
    if len(parts) == 3 and not parts[0] and not parts[2]:
        return column(parts[1])
    pieces = [trimmed(column(part)) if at % 2 else part for at, part in enumerate(parts)]
    joined = pc.binary_join_element_wise(*pieces, "")
    return pc.if_else(pc.equal(joined, "".join(parts[::2])), pa.scalar(""), joined)
