"""Carrying users and models over when topics are added, removed, renamed or reordered."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from cordstream.algorithms.geometry import Geometry
from cordstream.compiled import Array
from cordstream.engine.catalogue import Catalogue
from cordstream.engine.model import Model
from cordstream.engine.naming import name_segments
from cordstream.engine.users import Layout, Users
from cordstream.schema.errors import InputError, suggest
from cordstream.schema.topics import Schema

PER_TOPIC_COUNTER = "counts"


class TopicChange:
    """A new topic starts at its lowest level for everyone, as if left out of their messages."""

    def __init__(self, old: Schema, new: Schema, renames: Mapping[str, str]) -> None:
        self._old, self._new = old, new
        places = {name: t for t, name in enumerate(old.names)}
        # Once the rename has happened, `was` may stay in the config and means nothing.
        sources = [places.get(name, places.get(renames.get(name, name), -1)) for name in new.names]
        self._kept = np.flatnonzero(np.array(sources) >= 0)
        self._sources = np.array(sources)[self._kept]
        for t, source in zip(self._kept, self._sources, strict=True):
            before, after = old.topics[source], new.topics[t]
            if before.levels != after.levels:
                raise InputError(
                    f"topic {after.name!r} is stored with the levels {list(before.levels)}, and "
                    f"{list(after.levels)} would change what they mean. Put the old levels back, "
                    "add the new scale as a topic of another name, or use a new --state folder"
                )

    def refuse_likely_mistakes(self) -> None:
        """Dropping a topic drops its levels for good, so it must not be an accident."""
        if not len(self._kept):
            raise InputError(
                f"the state's topics ({', '.join(self._old.names[:5])}) have nothing in common "
                "with these. Use another --state folder, or give renamed topics their `was`"
            )
        added = [name for t, name in enumerate(self._new.names) if t not in self._kept]
        for t, name in enumerate(self._old.names):
            in_its_place = [other for other in self._new.names[t : t + 1] if other in added]
            heirs = in_its_place or [other for other in added if suggest(name, [other], 0.8)]
            if t not in self._sources and heirs:
                raise InputError(
                    f"topic {name!r} is gone and {heirs[0]!r} is new. If it is a rename, list it "
                    f'as {{name = "{heirs[0]}", was = "{name}"}}; if not, start once without '
                    "either, and then add the new one"
                )

    def users(self, users: Users, layout: Layout) -> Users:
        old, records = users.records, np.zeros(len(users), layout.dtype)
        for field in set(layout.dtype.names or ()) - {"levels", "counters"}:
            records[field] = old[field]
        records["levels"][:, self._kept] = old["levels"][:, self._sources]
        for field in {name for name, *_ in layout.counters} & set(
            old["counters"].dtype.names or ()
        ):
            target, source = records["counters"][field], old["counters"][field]
            if field == PER_TOPIC_COUNTER:
                target[..., self._kept] = source[..., self._sources]
            elif target.shape == source.shape:
                target[...] = source
        return Users(records, users.ids)

    def model(self, model: Model) -> Model:
        audience = self._cells(model.audience[None], sum(model.users))[0]
        centroids = self._cells(model.centroids)
        return replace(
            model,
            schema=self._new,
            audience=audience,
            centroids=centroids,
            names=name_segments(Geometry(self._new, audience), centroids),
            cores=model.cores._replace(sets=self._sets(model.cores.sets)),
        )

    def catalogue(self, catalogue: Catalogue) -> Catalogue:
        before = catalogue.checkpoint
        checkpoint = replace(
            before, centroids=self._cells(before.centroids), neurons=self._cells(before.neurons)
        )
        return replace(catalogue, schema=self._new, checkpoint=checkpoint)

    def _cells(self, rows: Array, lowest: float = 1) -> Array:
        if not rows.size:
            return rows
        old = Geometry(self._old).split(rows)
        parts = [np.eye(size)[[0] * len(rows)] * lowest for size in self._new.sizes]
        for t, source in zip(self._kept, self._sources, strict=True):
            parts[t] = old[source]
        return np.hstack(parts)

    def _sets(self, sets: Array) -> Array:
        moved = np.zeros((len(sets), -(-len(self._new) // 64), sets.shape[2]), np.uint64)
        for t, source in zip(self._kept.tolist(), self._sources.tolist(), strict=True):
            moved[:, t // 64] |= (sets[:, source // 64] >> source % 64 & 1) << t % 64
        return moved
