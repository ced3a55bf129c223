"""Every schema that a state, or a Kafka group, has had.

Records name their edition, so that any node can convert them, whatever its own config says.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import msgspec

from cordstream.records.topic_change import Edition, TopicChange
from cordstream.schema.topics import Schema


class TopicHistory(msgspec.Struct, frozen=True, dict=True):
    """Oldest first.

    >>> scale = ["no", "yes"]
    >>> history = TopicHistory.begun(Schema.uniform(["news", "sports", "tv"], scale))
    >>> history.revised(Schema.uniform(["news", "sport"], scale), {"sport": "sports"}).former_names
    {'sports': 'sport', 'tv': None}
    """

    editions: tuple[Edition, ...]

    @classmethod
    def begun(cls, schema: Schema) -> Self:
        return cls((Edition(schema, tuple(f"0/{name}" for name in schema.names)),))

    @property
    def number(self) -> int:
        """The present edition's."""
        return len(self.editions) - 1

    @property
    def schema(self) -> Schema:
        return self.editions[-1].schema

    def extends(self, other: TopicHistory) -> bool:
        return self.editions[: len(other.editions)] == other.editions

    def find(self, schema: Schema) -> int:
        """The last edition that has this schema, or -1."""
        return max((n for n, one in enumerate(self.editions) if one.schema == schema), default=-1)

    def revised(self, schema: Schema, renames: Mapping[str, str]) -> TopicHistory:
        """With one more edition. `renames` gives each renamed topic's former name."""
        last = self.editions[-1]
        known = dict(zip(last.schema.names, last.ids, strict=True))
        # Once the rename has happened, `was` may stay in the config and means nothing.
        sources = (name if name in known else renames.get(name, name) for name in schema.names)
        ids = [
            known.get(source, f"{len(self.editions)}/{name}")
            for name, source in zip(schema.names, sources, strict=True)
        ]
        TopicChange(last, edition := Edition(schema, tuple(ids))).refuse_likely_mistakes()
        return TopicHistory((*self.editions, edition))

    def change_since(self, edition: int) -> TopicChange:
        return TopicChange(self.editions[edition], self.editions[-1])

    def change_from(self, schema: Schema, renames: Mapping[str, str]) -> TopicChange:
        """For what names no edition, such as a model or a record of format 1.

        A schema that the history lacks is matched by its topics' names and scales.
        """
        if (edition := self.find(schema)) >= 0:
            return self.change_since(edition)
        ids = {
            (name, topic.levels): topic_id
            for one in self.editions
            for topic, topic_id in zip(one.schema.topics, one.ids, strict=True)
            for name in (renames.get(topic.name), topic.name)
        }
        old = Edition(schema, tuple(ids.get((t.name, t.levels), "") for t in schema.topics))
        return TopicChange(old, self.editions[-1])

    @cached_property
    def former_names(self) -> dict[str, str | None]:
        """Each name that is no longer in use, with its topic's present name, or None if removed."""
        present = dict(zip(self.editions[-1].ids, self.schema.names, strict=True))
        former = {
            name: present.get(topic_id)
            for one in self.editions
            for name, topic_id in zip(one.schema.names, one.ids, strict=True)
        }
        return {name: now for name, now in former.items() if name != now}

    @cached_property
    def numbers(self) -> list[int]:
        """For each present topic, a small number that it keeps through every edition."""
        every = list(dict.fromkeys(topic_id for one in self.editions for topic_id in one.ids))
        numbers = {topic_id: number for number, topic_id in enumerate(every)}
        return [numbers[topic_id] for topic_id in self.editions[-1].ids]

    @property
    def renamed(self) -> dict[str, str]:
        """Those of `former_names` whose topics remain."""
        return {name: now for name, now in self.former_names.items() if now}
