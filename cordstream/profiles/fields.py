"""Which fields of an event play which role."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from cordstream.profiles import requests
from cordstream.profiles.columns import Chunk, Column, first_filled, trimmed
from cordstream.profiles.presets import PRESETS, Preset, flattened
from cordstream.profiles.settings import EventSettings, Field
from cordstream.profiles.words import Names, column_for, fold

ROLES = ("user", "topic", "url", "article", "time", "id", "type", "agent", "dwell")
_STRUCTURED = (
    *("topic", "agent", "forwarded", "consent", "gpc", "segment_consent", "denied", "allowed"),
    *("snowplow_consent", "snowplow_preferences"),
)
PLAIN: dict[str, Field] = {
    "user": ("user", "anonymous_id"),
    "topic": "topic",
    "url": "url",
    "time": "ts",
    "id": "event_id",
}
_SIGNALS = ("consent", "gpc")  # under these names, with any preset but that for logs
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True, slots=True)
class Fields:
    """Per role, the alternatives in order. Each is a field's name, or a template of some."""

    roles: dict[str, tuple[str, ...]]
    types: tuple[str, ...] | None = None
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    implied: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def choose(
        cls,
        settings: EventSettings,
        columns: Sequence[str] | None = None,
        is_open: bool = False,
        categories: Iterable[str] = (),
    ) -> Fields:
        """The config first, then its preset, or else the usual names among a file's `columns`.

        An open file, such as JSON lines, may later have fields that are not among its columns.
        `categories` are the site's names for advertising.

        >>> Fields.choose(EventSettings(time=""), ["Visitor ID", "url", "ts"]).roles
        {'user': ('Visitor ID',), 'url': ('url',)}
        """
        preset = PRESETS[settings.preset] if settings.preset else Preset((), {})
        usual: dict[str, Field | None] = {
            role: _for_each(one, categories) for role, one in preset.roles.items()
        }
        own = {name for one in usual.values() for name in _listed(one)}
        if not settings.preset:
            usual = {**PLAIN} if columns is None else _among(columns, is_open)
        if settings.preset != "log":
            known = None if columns is None or is_open else Names(columns)
            usual |= {name: name for name in _SIGNALS if not known or known.find(name) is not None}
        if not settings.preset and (settings.topic or settings.url):
            usual["topic"] = None
            usual["url"] = usual.get("url") if settings.rules or settings.articles else None
        given = {role: getattr(settings, role) for role in ROLES}
        chosen = usual | {role: one for role, one in given.items() if one is not None}
        roles = {role: _listed(one) for role, one in chosen.items() if one}
        types = settings.types or (preset.views if "type" in roles else None)
        implied = preset.implied if settings.type is None else {}
        return cls(roles, types or None, {name: preset.spelled(name) for name in own}, implied)

    @property
    def structured(self) -> list[str]:
        """The fields that may hold a list or an object."""
        return [name for role in _STRUCTURED if role in self for name in self.names(role)]

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def names(self, role: str | None = None) -> list[str]:
        """The fields that one role needs, or that all do, under all their spellings."""
        roles = [self.roles[role]] if role else self.roles.values()
        names = [name for own in roles for one in own for name in self.sources(one)]
        return list(dict.fromkeys([*names, *(self.implied if role in (None, "type") else ())]))

    @staticmethod
    def named(one: str) -> list[str]:
        """The fields of a template, or else the one field."""
        return _parts(one)[1::2]

    def sources(self, one: str) -> list[str]:
        """The fields from which one alternative is read."""
        spelled = (other for name in self.named(one) for other in self._spelled(name))
        return [name for other in spelled for name in self.named(other)]

    def alternatives(self, role: str, chunk: Chunk) -> list[Column]:
        """A field that the chunk lacks is empty."""
        ones = self.roles.get(role, ())
        return [_fill(one, lambda name: self._column(name, chunk)) for one in ones]

    def read(self, role: str, chunk: Chunk) -> Column:
        found = first_filled(self.alternatives(role, chunk))
        if role == "type" and found.null_count and self.implied:
            kinds = (
                pc.if_else(pc.equal(trimmed(chunk.get(name)), ""), "", kind)
                for name, kind in self.implied.items()
            )
            return first_filled([found, *kinds])
        return found

    def _spelled(self, name: str) -> tuple[str, ...]:
        return self.spellings.get(name, (name,))

    def _column(self, name: str, chunk: Chunk) -> Column:
        spelled = self._spelled(name)
        whole = (one for one in spelled if all(map(chunk.has, self.named(one))))
        column = first_filled([_fill(one, chunk.get) for one in whole] or [chunk.get(name)])
        if "forwarded" not in self:  # only access logs have that role
            return column
        if name == "client":
            return requests.clients(column, self.read("forwarded", chunk))
        return requests.part_of_request(column, name) if name in ("method", "path") else column


def _listed(one: Field | None) -> tuple[str, ...]:
    return (one,) if isinstance(one, str) else one or ()


def _for_each(one: Field, categories: Iterable[str]) -> Field:
    """A preset's field that ends in `*` stands for one field for each category."""
    starred = isinstance(one, str) and one.endswith("*")
    return tuple(f"{one[:-1]}{flattened(name)}" for name in categories) if starred else one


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


def _parts(one: str) -> list[str]:
    """Literal text and names in turn."""
    parts = _PLACEHOLDER.split(one)
    return parts if len(parts) > 1 else ["", one, ""]


def _fill(one: str, column: Callable[[str], Column]) -> Column:
    """A template is empty where all its fields are."""
    parts = _parts(one)
    columns = list(map(column, parts[1::2]))
    if parts[::2] == ["", ""] or all(cells.null_count == len(cells) for cells in columns):
        return columns[0]
    pieces = [trimmed(columns[at // 2]) if at % 2 else part for at, part in enumerate(parts)]
    joined = pc.binary_join_element_wise(*pieces, "")
    return pc.if_else(pc.equal(joined, "".join(parts[::2])), pa.scalar(""), joined)
