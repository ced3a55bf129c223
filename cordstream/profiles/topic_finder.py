"""Which topics a page view has."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec
import numpy as np
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles import pages
from cordstream.profiles.columns import (
    Chunk,
    Column,
    cell_text,
    distinct,
    first_filled,
    mapped,
    trimmed,
)
from cordstream.profiles.fields import Fields
from cordstream.profiles.words import Names, fold, is_unknown, number
from cordstream.schema.errors import InputError, shorten, suggest
from cordstream.schema.limits import MAX_TOPICS_PER_EVENT
from cordstream.schema.topics import Schema

UNMATCHED, DROPPED = -1, -2


def split_label(label: str) -> list[str]:
    """A cell is one topic, or a JSON list of them."""
    try:
        items = msgspec.json.decode(label, type=list) if label.startswith("[") else [label]
    except msgspec.DecodeError, RecursionError:
        items = [label]
    return [
        text for item in items if (text := cell_text(item).strip()) and not is_unknown(fold(text))
    ]


class TopicFinder:
    """`articles` gives the label of each article id and path. It may be replaced at any time."""

    def __init__(self, rules: Mapping[str, str], fields: Fields) -> None:
        self._rules, self._fields = pages.Rules(rules), fields
        self.articles: Mapping[str, str] = {}
        self.unknown_labels = 0  # it rises when one is first met

    def use(self, schema: Schema, renamed: Mapping[str, str]) -> None:
        """Name the topics, and any former names of theirs. Until then only `labels` is of use."""
        self._schema, self._renamed = schema, renamed
        self._known, self._former = Names(schema.names), Names([*renamed])
        self._topics_of = lru_cache(65536)(self._find_topics)
        for topic in self._rules.topics:
            if topic and self._known.find(topic) is None:
                hint = suggest(topic, schema.names)
                raise InputError(f"events.rules: no topic {shorten(topic)} in the schema{hint}")

    def _find_topics(self, label: str | None) -> tuple[int, ...]:
        if label is None:
            return (DROPPED,)
        places = [self._place(name) for name in split_label(label)]
        self.unknown_labels += None in places
        # A count of views says nothing of a topic whose levels have no order.
        found = {t: None for t in places if t is not None and self._schema.topics[t].ordered}
        return tuple(found)[:MAX_TOPICS_PER_EVENT] or (UNMATCHED,)

    def _place(self, name: str) -> int | None:
        place = self._known.find(name)
        if place is None and (value := number(fold(name))) is not None:
            place = self._known.find(f"{value:.15g}")
        if place is None and (old := self._former.find(name)) is not None:
            place = self._known.find(self._renamed[self._former.names[old]])
        return place

    def find(self, chunk: Chunk) -> Array:
        """int32 [row, some]: its topics, padded with UNMATCHED. Or DROPPED, by a rule."""
        topics = np.full((len(chunk), 1), UNMATCHED, np.int32)
        for labels, which in self._candidates(chunk):
            found = list(map(self._topics_of, labels))
            width = max(topics.shape[1], *map(len, found), 1)
            table = np.array([(*one, *[UNMATCHED] * (width - len(one))) for one in found], np.int32)
            if width > topics.shape[1]:
                topics = np.pad(
                    topics, [(0, 0), (0, width - topics.shape[1])], constant_values=UNMATCHED
                )
            topics = np.where(topics[:, :1] == UNMATCHED, table.reshape(-1, width)[which], topics)
        return topics

    def labels(self, chunk: Chunk) -> Counter[str]:
        """How many of the rows each would-be topic has."""
        views, wanted = Counter[str](), np.ones(len(chunk), bool)
        for labels, which in self._candidates(chunk):
            counts = np.bincount(which[wanted], minlength=len(labels)).tolist()
            names = [split_label(label or "") for label in labels]
            for own, count in zip(names, counts, strict=True):
                views.update(dict.fromkeys(own if count else (), count))
            blank = [
                label is not None and not own for label, own in zip(labels, names, strict=True)
            ]
            wanted = wanted & np.array(blank, bool)[which]
        return views

    def pages(self, chunk: Chunk) -> Counter[str]:
        """These rows by their paths, or else by what they named as their topic."""
        found = (
            pages.paths(pages.addresses(trimmed(self._fields.read("url", chunk))))
            if "url" in self._fields
            else None
        )
        named = [
            self._fields.read(role, chunk)
            for role in ("topic", "screen", "article")
            if role in self._fields
        ]
        cells, which = distinct(first_filled([*([] if found is None else [found]), *named]))
        return Counter(dict(zip(cells.to_pylist(), np.bincount(which).tolist(), strict=True)))

    def _screens(self, chunk: Chunk) -> Iterator[Column]:
        """An app's screen has no URL, so its name stands for its topic. A page's name does not."""
        for names in self._fields.alternatives("screen", chunk):
            if names.null_count < len(names):
                kinds = self._fields.read("type", chunk) if "type" in self._fields else names
                on_screen = mapped(kinds, lambda kind: "screen" in fold(kind), bool)
                yield pc.if_else(on_screen | ("type" not in self._fields), trimmed(names), "")

    def _candidates(self, chunk: Chunk) -> Iterator[tuple[list[str | None], Array]]:
        """The sources of a topic, the strongest first: some labels, and which each row has."""
        located, numbered = (
            distinct(self._fields.read(role, chunk)) if role in self._fields else None
            for role in ("url", "article")
        )
        names = [*self._fields.alternatives("topic", chunk), *self._screens(chunk)]
        named = distinct(first_filled(names)) if names else None
        if located:
            located = pages.addresses(located[0]), located[1]
        if self._rules.topics:
            outcomes = ["", *(topic or None for topic in self._rules.topics)]
            for cells, which in filter(None, (located, named)):
                yield outcomes, self._rules.first(trimmed(cells))[which] + 1
        for cells, which in (
            filter(None, (numbered, located)) if (articles := self.articles) else ()
        ):
            yield [articles.get(key, "") for key in pages.article_keys(cells)], which
        if named:
            yield named[0].to_pylist(), named[1]
        if located:
            sections, section_of_url = pages.sections(located[0])
            yield [*sections], section_of_url[located[1]]
