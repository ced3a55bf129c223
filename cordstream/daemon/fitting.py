"""The daemon's pipeline run once over a file, in one transaction: all of it is stored, or none."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from cordstream.clock import Clock
from cordstream.config import Config
from cordstream.metrics import Metrics
from cordstream.model import catalogue
from cordstream.model.model import Model
from cordstream.model.refinement import Refinement
from cordstream.model.snapshot import Snapshot
from cordstream.node.maintenance.sweeping import Sweeping
from cordstream.node.opening import open_state
from cordstream.node.pipeline import Pipeline, Step
from cordstream.records.keys import SECRET_BYTES
from cordstream.records.users import Layout, Users
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError
from cordstream.schema.events import Events
from cordstream.store.database import locked
from cordstream.store.loading import Load
from cordstream.store.reshaping import is_blank, reshape
from cordstream.store.writer import Writer
from cordstream.transports.files import Source

if TYPE_CHECKING:
    from cordstream.transports.files.clicks import ClickSource

Progress = Callable[[str, float | None], object]


def fit(folder: Path, config: Config, source: Source, progress: Progress) -> float:
    """Returns the model's cost over every stored user, rather than over a sample."""
    source.watch = partial(progress, "Reading")
    clicks = cast("ClickSource", source) if source.has_events else None
    batches: Iterator[Any] = clicks.events() if clicks else source.batches()
    first = list(islice(batches, 1))
    layout = Layout(schema=source.schema, secret=_secret(first, config.model.seed)).upgraded()
    with locked(folder), open_state(folder, config, 1, layout) as store:
        _refuse_what_cannot_be_added(source, store)
        pipeline, blank = Pipeline(store, config, Clock(), Metrics()), is_blank(store)
        with store.without_wal() if blank else nullcontext(), store.transaction():
            if (
                blank and not store.catalogue.serial
            ):  # after a fit that failed, the secret is another file's
                reshape(store, replace(store.layout, secret=layout.secret))
            if clicks:
                reshape(store, store.layout.counting())
            batches = chain(first, batches)
            if store.layout.counters:
                batches = iter([_counted(pipeline, clicks, batches)])
            _sweep(pipeline)
            cost = _load(pipeline, batches, source.counts_clicks, progress)
        if store.removals:
            store.scrub()
    return cost


def _refuse_what_cannot_be_added(source: Source, store: Writer) -> None:
    if source.numbered and (store.users or store.unfolded()):
        raise InputError(
            f"{source.name} has no id column or events.key, so it would replace users "
            f"1, 2, 3… of the state in {store.folder}. Choose a new folder with --state"
        )
    if store.progress.kafka:
        raise InputError(
            f"the state in {store.folder} follows Kafka; add to it with `cordstream produce`"
        )


def _counted(pipeline: Pipeline, clicks: ClickSource | None, batches: Iterator[Any]) -> Users:
    """In a state that counts clicks, everything goes through its readers, as in the daemon."""
    store, step = pipeline.store, Step()
    with pipeline.readers(step, clicks.leveller if clicks else None) as readers:
        if clicks:
            clicks.count(readers, batches)
            store.count_by(clicks.counting)
        for batch in batches:
            readers.add_records(pipeline.users_of(batch))
        if clicks and not readers.size:
            raise InputError("; ".join([f"{clicks.name}: holds no profiles", *clicks.notes[-2:]]))
    store.progress.saw_views(step.newest)
    assert step.users is not None
    return step.users


def _sweep(pipeline: Pipeline) -> None:
    """The users who are stored already expire and fade, and follow any new rule for levels."""
    store = pipeline.store
    if not is_blank(store) and (store.serving.expire_after or store.layout.counters):
        store.start_sweep()
        while store.progress.sweep.shards_left:
            Sweeping(pipeline).advance(pipeline.commit)


def _load(
    pipeline: Pipeline, batches: Iterable[ProfileBatch | Users], of_clicks: bool, progress: Progress
) -> float:
    store = pipeline.store

    def admit(users: Users) -> Users:
        return pipeline.gate.admit(users, store.find)[0]

    with Load(store) as load:
        load.add(batches, pipeline.clock.now_ms())
        progress("Summarising", None)
        snapshot = load.summarise(Users.latest if store.layout.counters else admit)
        progress("Refining", None)
        model = _refine(pipeline, snapshot, of_clicks)
        for shard in load.write(model):
            progress("Labelling", (shard + 1) / store.addresses.shard_count)
    histograms = store.whole_census().histograms
    return float(model.geometry.spread(histograms).sum() / store.users)


def _secret(first: list[ProfileBatch | Events], seed: int) -> bytes:
    """The secret orders the users, and so decides the model: the same data must give the same."""
    digest = hashlib.sha256(str(seed).encode())
    for head in (batch[:1000] for batch in first):
        ids, rest = (
            (head.users, head.topics) if isinstance(head, Events) else (head.ids, head.levels)
        )
        digest.update(ids.packed().tobytes() + rest.tobytes())
    return digest.digest()[:SECRET_BYTES]


def _refine(pipeline: Pipeline, snapshot: Snapshot, of_clicks: bool) -> Model:
    store, least = pipeline.store, pipeline.store.serving.least_users
    if snapshot.points.users < least:
        raise InputError(
            f"a model needs {least} users with a known level, not {snapshot.points.users:.0f}"
        )
    settings = replace(pipeline.config.model, min_segment_users=least)
    now_ms = pipeline.clock.now_ms()
    refined = Refinement(
        snapshot, settings, store.checkpoint, store.model, now_ms, of_clicks=of_clicks
    ).run()
    # The number may have come from `--segments`, so a daemon's `auto` is no request to change it.
    refined = refined._replace(checkpoint=replace(refined.checkpoint, segments=None))
    decision = catalogue.refined(store.catalogue, store.model, refined, {})
    pipeline.commit(pipeline.prepare_decision(decision))
    assert store.model
    return store.model
