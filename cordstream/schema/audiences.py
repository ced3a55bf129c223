"""Audiences as they are stored and given out. Each is a rule, or a lookalike's table."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from cordstream.schema.limits import MAX_RULE_CHARS, MAX_SEEDS
from cordstream.schema.topics import Level
from cordstream.schema.units import Duration

type Comparator = Literal["=", "!=", "<", "<=", ">", ">="]
type IabId = Annotated[int, Meta(ge=1)] | Annotated[str, Meta(pattern="^[0-9]{1,9}$")]
ID_PATTERN = r"[A-Za-z0-9_-]{1,40}"
RESERVED = ("and", "or", "not", "in", "core", "tier", "last_seen", "recency")


class _Node(Struct, frozen=True, tag=True, array_like=True):
    pass


class LevelIs(_Node, frozen=True):
    topic: str
    comparator: Comparator
    level: Level
    removed: bool = False  # a later topic of the same name is another one


class InSegment(_Node, frozen=True):
    segment: int
    first_only: bool


class IsCore(_Node, frozen=True):
    pass


class TierIs(_Node, frozen=True):
    comparator: Comparator
    tier: int


class SeenWithin(_Node, frozen=True):
    seconds: float


class Not(_Node, frozen=True):
    part: Rule


class Joined(_Node, frozen=True):
    word: Literal["and", "or"]
    parts: tuple[Rule, ...]


type Rule = LevelIs | InSegment | IsCore | TierIs | SeenWithin | Not | Joined


class TopicEffect(Struct, frozen=True):
    """`weight` is its share of all the differences between scores."""

    topic: str
    weight: float
    best_level: Level


class Lift(Struct, frozen=True):
    """How many times more seeds this share of the users holds than chance would give it."""

    reach: float
    lift: float


class LookalikeReport(Struct, frozen=True, kw_only=True):
    """All but the counts and the topics is measured on seeds that were held out of the fit."""

    seeds: int
    seeds_found: int
    reach: float
    auc: float
    volume_auc: float  # of ranking users by how much they read
    warning: str | None
    topics: list[TopicEffect]
    lifts: list[Lift]


class ScoreTable(Struct, frozen=True):
    """A user belongs if their scores add up to more than `threshold`, or win the lot at it."""

    scores: dict[str, list[int]]  # by topic: one for each level, and then one for unknown
    threshold: int
    tied_share: float  # of those at the threshold, who belong
    removed: tuple[str, ...] = ()  # topics that it had, and the schema has lost


class Audience(Struct, frozen=True, kw_only=True):
    name: str
    iab: str | None = None
    revision: int  # the catalogue's serial when it was last defined
    rule: Rule | None = None
    table: ScoreTable | None = None
    lookalike: LookalikeReport | None = None
    estimated_users: int = 0  # when it was defined
    served: bool = False  # whether it has enough users


class Brief(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is asked for: a `rule`, or else `seeds` and a `reach`."""

    rule: Annotated[str, Meta(max_length=10 * MAX_RULE_CHARS)] | None = None
    seeds: Annotated[list[str | int], Meta(max_length=MAX_SEEDS)] | None = None
    reach: Annotated[float, Meta(gt=0, le=1)] | None = None
    name: str | None = None
    iab: IabId | None = None


class AudienceView(Struct, kw_only=True):
    id: str
    name: str
    users: int
    counted: bool  # false while `users` is still an estimate
    served: bool
    iab: str | None
    rule: str | None
    lookalike: LookalikeReport | None
    problem: str | None


class Audiences(Struct):
    audiences: list[AudienceView]
    min_users: int


class Overlap(Struct):
    id: int | str
    name: str
    users: int


class Estimate(Struct, kw_only=True):
    """The truth is between `low` and `high` 95% of the time."""

    users: int
    low: int
    high: int
    everyone: int
    segments: list[Overlap]
    audiences: list[Overlap]
    lookalike: LookalikeReport | None = None


def spell(rule: Rule, within: str = "or") -> str:
    """
    >>> spell(Not(Joined("or", (IsCore(), LevelIs("on air", ">=", "high")))))
    'not (core or "on air" >= high)'
    """
    match rule:
        case LevelIs(topic, comparator, level):
            return f"{_word(topic)} {comparator} {_word(level)}"
        case InSegment(segment, first_only):
            return f"{'top' if first_only else 'segment'}({segment})"
        case TierIs(comparator, tier):
            return f"tier {comparator} {tier}"
        case SeenWithin(seconds):
            return f"last_seen <= {Duration(seconds).spell()}"
        case Not(part):
            return f"not {spell(part, 'not')}"
        case Joined(word, parts):
            text = f" {word} ".join(spell(part, word) for part in parts)
            return text if within in ("or", word) else f"({text})"
    return "core"


def _word(value: Level) -> str:
    plain = re.fullmatch(r"[\w.]+", text := str(value)) and text.lower() not in RESERVED
    return text if plain or not isinstance(value, str) else json.dumps(text, ensure_ascii=False)


def with_topics_renamed(audience: Audience, names: Mapping[str, str | None]) -> Audience:
    """`names` gives each former topic's present name, or None if it was removed."""

    def renamed(rule: Rule) -> Rule:
        match rule:
            case LevelIs(topic, removed=False) if topic in names:
                return replace(rule, topic=names[topic] or topic, removed=names[topic] is None)
            case Not(part):
                return Not(renamed(part))
            case Joined(word, parts):
                return Joined(word, tuple(map(renamed, parts)))
        return rule

    if table := audience.table:
        scores = {now: own for old, own in table.scores.items() if (now := names.get(old, old))}
        lost = (old for old in table.scores if names.get(old, old) is None)
        table = replace(table, scores=scores, removed=(*table.removed, *lost))
    return replace(audience, rule=audience.rule and renamed(audience.rule), table=table)
