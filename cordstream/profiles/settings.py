"""The config sections that say how files and click events become profiles."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from cordstream.schema.errors import InputError, shorten
from cordstream.schema.units import Duration, Secret

FileFormat = Literal["csv", "jsonl", "parquet", "xlsx", "sqlite", "seq", "log", "w3c", "snowplow"]
PresetName = Literal["segment", "rudderstack", "snowplow", "ga4", "posthog", "log"]
Text = Annotated[str, Meta(min_length=1)]
Field = str | tuple[str, ...]
Edges = tuple[Annotated[int, Meta(ge=1, le=10**7)], ...]

MIN_KEY_CHARS = 16


class InputSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[input]`: how to read a file. What is not set is taken from the file itself."""

    format: Annotated[FileFormat | None, Meta(description="`csv` covers any delimiter.")] = None
    layout: Annotated[
        Literal["wide", "long", "events"] | None,
        Meta(description="A row is a user, a user's level in one topic, or a click."),
    ] = None
    encoding: Annotated[str, Meta(description="Of a text file, such as `cp1252`.")] = "utf-8"
    delimiter: Annotated[
        Annotated[str, Meta(pattern=r"^[\t !#-/:-@^|~]\Z")] | None,
        Meta(description="The character between cells."),
    ] = None
    skip_rows: Annotated[
        Annotated[int, Meta(ge=0, le=100)] | None, Meta(description="Rows above the header.")
    ] = None
    header_rows: Annotated[
        Annotated[int, Meta(ge=0, le=3)] | None,
        Meta(description="With 0, the columns are `column_1`, `column_2` and so on."),
    ] = None
    table: Annotated[str | None, Meta(description="The SQLite table, or the xlsx sheet.")] = None
    id: Annotated[
        str | bool | None, Meta(description="The column of user ids; `false` numbers the rows.")
    ] = None
    topic: Annotated[str | None, Meta(description="A long table's column of topics.")] = None
    level: Annotated[str | None, Meta(description="A long table's column of levels.")] = None
    absent: Annotated[
        Literal["lowest", "unknown"], Meta(description="A level for which a long table has no row.")
    ] = "lowest"
    unknown: Annotated[
        tuple[str, ...], Meta(description="Cells that mean unknown, besides the usual ones.")
    ] = ()
    scores: Annotated[
        bool | tuple[str, ...] | None,
        Meta(description="The topics whose cells are scores from 0 to 1; `true` for all."),
    ] = None
    ticks: Annotated[
        dict[str, str] | None,
        Meta(description="The topics that are tick boxes, each with the column that holds it."),
    ] = None

    def __post_init__(self) -> None:
        if self.id is True:
            raise InputError("id must be a column's name, or false")
        try:
            "a".encode(self.encoding)
        except LookupError, ValueError:
            raise InputError(f"unknown encoding {shorten(self.encoding)}") from None


class EventSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[events]`: how clicks are counted and cut into levels.

    A field is a column or a dotted path, a list of them (the first that is filled is taken), or
    a template such as `{year}-{month}-{day}`.
    """

    preset: Annotated[
        PresetName | None, Meta(description="Names the fields; `log` is for access logs.")
    ] = None
    user: Annotated[
        Field | None, Meta(description="The user's id. In a list, all but the first are anonymous.")
    ] = None
    stitch: Annotated[bool, Meta(description="Merge an anonymous id into its login.")] = True
    topic: Annotated[Field | None, Meta(description="The field with a topic, or a list.")] = None
    url: Annotated[Field | None, Meta(description="The field with the page's URL or path.")] = None
    id: Annotated[Field | None, Meta(description="The field that tells a repeated event.")] = None
    time: Annotated[Field | None, Meta(description="The field with the event's time.")] = None
    time_format: Annotated[
        str | None,
        Meta(description="`s`, `ms` or a strptime format. Default: ISO 8601, or Unix time."),
    ] = None
    type: Annotated[Field | None, Meta(description="The field with the kind of event.")] = None
    types: Annotated[tuple[str, ...] | None, Meta(description="The kinds that count.")] = None
    agent: Annotated[Field | None, Meta(description="The field with the user agent.")] = None
    keep_robots: Annotated[bool, Meta(description="Count known crawlers too.")] = False
    keep_agents: Annotated[
        tuple[Text, ...], Meta(description="A user agent that holds one of these is a reader's.")
    ] = ()
    drop_agents: Annotated[
        tuple[Text, ...], Meta(description="One that holds one of these is a robot's.")
    ] = ()
    log_fields: Annotated[
        str | None, Meta(description="The `#Fields` line of a W3C log that comes as a stream.")
    ] = None
    rules: Annotated[
        dict[str, str],
        Meta(description='URL patterns and their topics; the first match wins, and "" drops.'),
    ] = {}
    articles: Annotated[
        str | None, Meta(description="A CSV file of URLs or article ids, and their topics.")
    ] = None
    article: Annotated[Field | None, Meta(description="The field with the article's id.")] = None
    half_life: Annotated[
        Duration | None, Meta(description="A view counts half after this long. Default: no decay.")
    ] = None
    dwell: Annotated[Field | None, Meta(description="The field with seconds on the page.")] = None
    dwell_per_view: Annotated[
        Duration, Meta(description="The dwell time that is worth one more view.")
    ] = Duration(60)
    edges: Annotated[
        Edges | dict[str, Edges] | None,
        Meta(description="Views at which levels start, or a table by topic. Default: 1, 2, 4…"),
    ] = None
    quantiles: Annotated[
        tuple[Annotated[float, Meta(gt=0, lt=1)], ...] | None,
        Meta(description="Files only: the edges after 1, as shares of each topic's readers."),
    ] = None
    max_views: Annotated[
        Annotated[int, Meta(ge=0, le=10**7)] | None,
        Meta(
            description="A heavier reader's counts are scaled down to this total; 0 never scales. "
            "Default: as in the state; else 32, or 0 if `edges` or `quantiles` is set."
        ),
    ] = None
    remember: Annotated[
        int, Meta(ge=1, le=1024, description="Event ids that `EventCounter` keeps per user.")
    ] = 32
    pseudonymise: Annotated[
        bool | None, Meta(description="Replace user ids by a keyed hash. Default: in logs only.")
    ] = None
    key: Annotated[Secret | None, Meta(description="For that hash. Never change it.")] = None
    visit_gap: Annotated[Duration, Meta(description="The idle time that ends a visit.")] = Duration(
        1800
    )
    per_visit: Annotated[bool, Meta(description="Files only: each visit is a user.")] = False
    max_visit: Annotated[Duration | None, Meta(description="Files only: drop longer ones.")] = None
    min_visit_views: Annotated[
        int, Meta(ge=1, description="Files only: drop visits with fewer views.")
    ] = 1
    min_page_views: Annotated[
        int, Meta(ge=1, description="Files only: drop pages with fewer views.")
    ] = 1
    dwell_from_gaps: Annotated[
        bool, Meta(description="Files only: dwell is the time to the visit's next view.")
    ] = False

    def __post_init__(self) -> None:
        lists = self.edges.values() if isinstance(self.edges, dict) else [self.edges or ()]
        for values in (*lists, self.quantiles or ()):
            if any(low >= high for low, high in pairwise(values)):
                raise InputError(f"edges and quantiles must rise, unlike {list(values)}")
        if self.edges is not None and self.quantiles is not None:
            raise InputError("set edges or quantiles, not both")
        if self.dwell and self.dwell_from_gaps:
            raise InputError("set dwell or dwell_from_gaps, not both")
        if self.key and len(self.key.reveal()) < MIN_KEY_CHARS:
            raise InputError(f"key needs {MIN_KEY_CHARS} random characters or more")

    def inheriting(self, max_views: int | None) -> EventSettings:
        """With a state's `max_views`, unless these settings have their own."""
        return replace(self, max_views=max_views) if self.max_views is None else self

    def following(self, former_names: Mapping[str, str | None]) -> EventSettings:
        """For a schema in which topics that these rules name were renamed, or else removed."""
        rules = {url: former_names.get(topic, topic) or "" for url, topic in self.rules.items()}
        return replace(self, rules=rules)

    def counting(self, stored_max_views: int | None = None) -> CountingSettings:
        half_life = self.half_life and float(self.half_life)
        return CountingSettings(half_life, self.edges, self.inheriting(stored_max_views).max_views)

    def visit_keys(self) -> list[str]:
        """The keys that are set and that need all the views at once."""
        used = {
            "per_visit": self.per_visit,
            "max_visit": self.max_visit is not None,
            "min_visit_views": self.min_visit_views > 1,
            "min_page_views": self.min_page_views > 1,
            "dwell_from_gaps": self.dwell_from_gaps,
        }
        return [key for key, is_set in used.items() if is_set]


class CountingSettings(msgspec.Struct, frozen=True):
    """The part of `[events]` that a state or a group keeps, for nodes whose config lacks it."""

    half_life: float | None = None
    edges: Edges | dict[str, Edges] | None = None
    max_views: int | None = None

    def as_events(self, former_names: Mapping[str, str | None]) -> EventSettings:
        edges = self.edges
        if isinstance(edges, dict):
            edges = {now: own for old, own in edges.items() if (now := former_names.get(old, old))}
        half_life = Duration(self.half_life) if self.half_life else None
        return EventSettings(half_life=half_life, edges=edges, max_views=self.max_views)


class ConsentSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[consent]`: a refusal is always honoured. These keys say what else counts as one."""

    required: Annotated[bool, Meta(description="Also ignore input that has no signal.")] = False
    categories: Annotated[
        tuple[str, ...], Meta(description="Your consent platform's names for advertising.")
    ] = ("advertising", "advertisement", "ads", "ad", "marketing", "targeting", "C0004")
