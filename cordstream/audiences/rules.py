"""From the text of a rule to its parts, checked against the topics and the segments."""

import json
from collections.abc import Collection
from functools import cache
from typing import Any, cast

import lark

from cordstream.profiles.words import Names, fold, listed, number
from cordstream.schema.audiences import (
    Comparator,
    InSegment,
    IsCore,
    Joined,
    LevelIs,
    Not,
    Rule,
    SeenWithin,
    TierIs,
)
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.limits import MAX_LEVELS, MAX_NESTING, MAX_RULE_CHARS
from cordstream.schema.topics import Level, Schema, Topic
from cordstream.schema.units import Duration

_GRAMMAR = r"""
    ?start: either
    ?either: both (_OR both)*
    ?both: part (_AND part)*
    ?part: _NOT part -> negation
        | "(" either ")"
        | _text COMPARATOR _text -> comparison
        | _text _IN "(" _text ("," _text)* ")" -> one_of
        | WORD "(" WORD ")" -> call
        | _text -> flag
    _text: WORD | QUOTED
    _OR: "or"i
    _AND: "and"i
    _NOT: "not"i
    _IN: "in"i
    COMPARATOR: /[<>!=]=|[<>=≤≥≠]/
    WORD: /[^\s()<>=!≤≥≠,"'“”&|]+/i
    QUOTED: /"(?:[^"\\]|\\.)*"|'[^']*'|“[^”]*”/
    %ignore /\s+/
"""
_COMPARATORS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_EXPECTED = {"WORD": "a name", "COMPARATOR": "a comparison such as >=", "RPAR": "`)`"}
_EXPECTED |= {"_AND": "`and`", "_OR": "`or`"}


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", lexer="basic")


def parse_rule(text: str, schema: Schema, segments: Collection[int]) -> Rule:
    """
    >>> parse_rule("not News > no", Schema.uniform(["news"], ["no", "yes"]), [])
    Not(part=LevelIs(topic='news', comparator='>', level='no', removed=False))
    """
    if len(text) > MAX_RULE_CHARS:
        raise InputError(f"a rule may have up to {MAX_RULE_CHARS:,} characters")
    depth = 0
    try:
        for token in _parser().lex(text):
            depth += (token == "(") - (token == ")")
            if depth > MAX_NESTING:
                raise _mistake(token, f"a rule may be nested {MAX_NESTING} deep")
        tree = _parser().parse(text)
    except lark.UnexpectedCharacters as error:
        cause = "a quote is not closed" if error.char in "\"'“" else f"unexpected {error.char!r}"
        raise InputError(f"at character {(error.pos_in_stream or 0) + 1}: {cause}") from None
    except lark.UnexpectedToken as error:
        wanted = " or ".join(_EXPECTED[name] for name in _EXPECTED if name in error.expected)
        if error.token.type == "$END":
            raise InputError(f"at character {len(text) + 1}, its end: expected {wanted}") from None
        raise _mistake(error.token, f"expected {wanted}, not {shorten(str(error.token))}") from None
    return _Reader(schema, segments).rule(tree, 0)


def _mistake(token: lark.Token, cause: str) -> InputError:
    return InputError(f"at character {(token.start_pos or 0) + 1}: {cause}")


def _text(token: lark.Token) -> str:
    if token.type == "WORD":
        return str(token)
    try:
        return str(json.loads(token, strict=False))
    except ValueError:
        return str(token[1:-1])


class _Reader:
    def __init__(self, schema: Schema, segments: Collection[int]) -> None:
        self._schema, self._topics, self._segments = schema, Names(schema.names), segments

    def rule(self, tree: Any, depth: int) -> Rule:
        if depth > MAX_NESTING:
            raise InputError(f"a rule may be nested {MAX_NESTING} deep")
        first, *rest = tree.children
        match tree.data:
            case "either" | "both":
                parts = tuple(self.rule(part, depth + 1) for part in tree.children)
                return Joined("or" if tree.data == "either" else "and", parts)
            case "negation":
                return Not(self.rule(first, depth + 1))
            case "comparison":
                comparator = cast(Comparator, _COMPARATORS.get(rest[0], str(rest[0])))
                return self._comparison(first, comparator, rest[1])
            case "one_of":
                return Joined("or", tuple(self._comparison(first, "=", one) for one in rest))
            case "call":
                return self._segment(first, rest[0])
        if first.lower() == "core":
            return IsCore()
        topic = self._topic(first)
        raise _mistake(first, f"compare it with a level, as in {first} > {topic.levels[0]}")

    def _segment(self, name: lark.Token, value: lark.Token) -> Rule:
        if name.lower() not in ("segment", "top"):
            raise _mistake(name, f"expected segment(ID) or top(ID), not {shorten(str(name))}")
        if (segment := number(value)) not in self._segments or segment is None:
            there = listed(self._segments, 20) or "none yet"
            raise _mistake(value, f"no segment {shorten(str(value))}; there are {there}")
        return InSegment(int(segment), name.lower() == "top")

    def _comparison(self, name: lark.Token, comparator: Comparator, value: lark.Token) -> Rule:
        """A topic may be named `tier` too, and is then written in quotes."""
        if name.lower() == "tier":
            if (tier := number(_text(value))) not in range(1, MAX_LEVELS + 1) or tier is None:
                raise _mistake(value, "a tier is a whole number from 1")
            return TierIs(comparator, int(tier))
        if name.lower() in ("last_seen", "recency"):
            if comparator in ("=", "!="):
                raise _mistake(name, f"compare it with < or >, as in {name} < 7d")
            try:
                within = SeenWithin(float(Duration.parse(_text(value))))
            except InputError as error:
                raise _mistake(value, str(error)) from None
            return within if "<" in comparator else Not(within)
        topic = self._topic(name)
        if not topic.ordered and comparator not in ("=", "!="):
            raise _mistake(name, f"the levels of {shorten(topic.name)} have no order; use = or in")
        return LevelIs(topic.name, comparator, _level(topic, value))

    def _topic(self, token: lark.Token) -> Topic:
        if (place := self._topics.find(name := _text(token))) is None:
            hint = suggest(name, [*self._schema.names, "core", "tier", "last_seen"], cutoff=0)
            raise _mistake(token, f"no topic {shorten(name)}{hint}")
        return self._schema.topics[place]


def _level(topic: Topic, token: lark.Token) -> Level:
    """On a scale of names, a number is a rank, as in a message."""
    text, names = _text(token), list(map(str, topic.levels))
    place, value = Names(names).find(text), number(fold(text))
    numbers = topic.levels if topic.numeric else range(len(names))
    if place is None and value is not None and value in numbers:
        place = [*numbers].index(value)
    if place is None:
        hint = f"{suggest(text, names)} Its" if suggest(text, names) else "; its"
        cause = f"{shorten(topic.name)} has no level {shorten(text)}{hint}"
        raise _mistake(token, f"{cause} levels are {listed(topic.levels)}")
    return topic.levels[place]
