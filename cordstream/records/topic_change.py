"""Which topics were added, removed, renamed or reordered between two editions of a schema."""

import msgspec
import numpy as np

from cordstream.schema.errors import InputError, suggest
from cordstream.schema.topics import Schema


class Edition(msgspec.Struct, frozen=True):
    """A schema, and an id for each topic. An id outlasts renames, and is never given out again."""

    schema: Schema
    ids: tuple[str, ...]


class TopicChange:
    """A new topic starts at its lowest level for everyone, as if left out of their messages."""

    def __init__(self, old: Edition, new: Edition) -> None:
        self.old, self.new = old.schema, new.schema
        places = {topic: t for t, topic in enumerate(old.ids)}
        sources = np.array([places.get(topic, -1) for topic in new.ids])
        self.kept = np.flatnonzero(sources >= 0)
        self.sources = sources[self.kept]

    @property
    def removed(self) -> list[str]:
        return [name for t, name in enumerate(self.old.names) if t not in self.sources]

    def likely_rename(self) -> tuple[str, str] | None:
        """A removed topic, and a new one that has its place or a similar name."""
        added = [name for t, name in enumerate(self.new.names) if t not in self.kept]
        for name in self.removed:
            t = self.old.names.index(name)
            in_its_place = [other for other in self.new.names[t : t + 1] if other in added]
            heirs = in_its_place or [other for other in added if suggest(name, [other], 0.8)]
            if heirs and heirs[0] != name:
                return name, heirs[0]
        return None

    def refuse_likely_mistakes(self) -> None:
        """Dropping a topic drops its levels for good, so it must not be an accident."""
        for t, source in zip(self.kept, self.sources, strict=True):
            before, after = self.old.topics[source], self.new.topics[t]
            if before.levels != after.levels:
                raise InputError(
                    f"topic {after.name!r} is stored with the levels {list(before.levels)}, and "
                    f"{list(after.levels)} would change what they mean. Put the old levels back, "
                    "add the new scale as a topic of another name, or use a new --state folder"
                )
        if not len(self.kept):
            raise InputError(
                f"the state's topics ({', '.join(self.old.names[:5])}) have nothing in common "
                "with these. Use another --state folder, or give renamed topics their `was`"
            )
        if rename := self.likely_rename():
            raise InputError(
                f"topic {rename[0]!r} is gone and {rename[1]!r} is new. If it is a rename, list it "
                f'as {{name = "{rename[1]}", was = "{rename[0]}"}}; if not, start once without '
                "either, and then add the new one"
            )
