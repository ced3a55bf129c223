"""Which topics were added, removed, renamed or reordered between two schemas."""

from collections.abc import Mapping

import numpy as np

from cordstream.schema.errors import InputError, suggest
from cordstream.schema.topics import Schema


class TopicChange:
    """A new topic starts at its lowest level for everyone, as if left out of their messages."""

    def __init__(self, old: Schema, new: Schema, renames: Mapping[str, str]) -> None:
        self.old, self.new = old, new
        places = {name: t for t, name in enumerate(old.names)}
        # Once the rename has happened, `was` may stay in the config and means nothing.
        sources = [places.get(name, places.get(renames.get(name, name), -1)) for name in new.names]
        self.kept = np.flatnonzero(np.array(sources) >= 0)
        self.sources = np.array(sources)[self.kept]
        for t, source in zip(self.kept, self.sources, strict=True):
            before, after = old.topics[source], new.topics[t]
            if before.levels != after.levels:
                raise InputError(
                    f"topic {after.name!r} is stored with the levels {list(before.levels)}, and "
                    f"{list(after.levels)} would change what they mean. Put the old levels back, "
                    "add the new scale as a topic of another name, or use a new --state folder"
                )

    def refuse_likely_mistakes(self) -> None:
        """Dropping a topic drops its levels for good, so it must not be an accident."""
        if not len(self.kept):
            raise InputError(
                f"the state's topics ({', '.join(self.old.names[:5])}) have nothing in common "
                "with these. Use another --state folder, or give renamed topics their `was`"
            )
        added = [name for t, name in enumerate(self.new.names) if t not in self.kept]
        for t, name in enumerate(self.old.names):
            in_its_place = [other for other in self.new.names[t : t + 1] if other in added]
            heirs = in_its_place or [other for other in added if suggest(name, [other], 0.8)]
            if t not in self.sources and heirs:
                raise InputError(
                    f"topic {name!r} is gone and {heirs[0]!r} is new. If it is a rename, list it "
                    f'as {{name = "{heirs[0]}", was = "{name}"}}; if not, start once without '
                    "either, and then add the new one"
                )
