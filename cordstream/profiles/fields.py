"""Which fields of an event play which role."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from cordstream.profiles.columns import Chunk, Column, as_text, trimmed
from cordstream.profiles.settings import EventSettings, Field
from cordstream.profiles.words import column_for, fold

ROLES = ("user", "topic", "url", "time", "id", "type", "agent", "dwell")

_SEGMENT: dict[str, Field] = {
    "user": ("userId", "anonymousId"),
    "topic": ("category", "properties.category"),
    "url": ("properties.url", "context.page.url", "properties.path", "context.page.path"),
    "time": ("timestamp", "originalTimestamp"),
    "id": "messageId",
    "type": "type",
    "agent": "context.userAgent",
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
    },
    "log": {"user": "client", "url": "path", "time": "time", "agent": "agent"},
}
_VIEWS = {
    "segment": ("page", "screen"),
    "rudderstack": ("page", "screen"),
    "snowplow": ("page_view",),
}
_PLAIN = {"user": "user", "topic": "topic", "url": "url", "time": "ts", "id": "event_id"}
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True, slots=True)
class Fields:
    """Per role, the alternatives in order. Each is a field's name, or a template of some."""

    roles: dict[str, tuple[str, ...]]
    types: tuple[str, ...] | None

    @classmethod
    def choose(cls, settings: EventSettings, columns: Sequence[str] | None = None) -> "Fields":
        """The config first, then its preset, or else the usual names among a file's `columns`.

        >>> Fields.choose(EventSettings(time=""), ["Visitor ID", "url", "ts"]).roles
        {'user': ('Visitor ID',), 'url': ('url',)}
        """
        usual: dict[str, Field | None]
        if settings.preset:
            usual = {**_PRESETS[settings.preset]}
        elif columns is None:
            usual = {**_PLAIN}
        else:
            usual = {role: column_for(role, columns) for role in (*_PLAIN, "agent")}
            device, user = column_for("device", columns), usual["user"]
            if device and isinstance(user, str) and device != user:  # as the presets do
                usual["user"] = (user, device)
            if usual["topic"] and fold(str(usual["url"])) == "page":  # a page number, as likely
                usual["url"] = None
        if not settings.preset and (settings.topic or settings.url):
            usual["topic"] = None
            usual["url"] = usual["url"] if settings.rules else None
        roles = {}
        for role in ROLES:
            given = getattr(settings, role)
            if field := usual.get(role) if given is None else given:
                roles[role] = (field,) if isinstance(field, str) else field
        return cls(roles, settings.types or _VIEWS.get(settings.preset or ""))

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def names(self, role: str | None = None) -> list[str]:
        """The fields that one role needs, or that all do."""
        roles = [self.roles[role]] if role else self.roles.values()
        names = (name for role in roles for one in role for name in _parts(one)[1::2])
        return list(dict.fromkeys(names))

    def read(self, role: str, chunk: Chunk) -> Column:
        first, *others = (_fill(one, chunk.columns.__getitem__) for one in self.roles[role])
        for other in others:
            first = trimmed(first)
            first = pc.if_else(pc.equal(first, ""), as_text(other), first)
        return first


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
