"""The daemon's pipeline run once over a file, in one transaction: all of it is stored, or none."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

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
from cordstream.node.pipeline import Pipeline
from cordstream.records.keys import SECRET_BYTES
from cordstream.records.users import Layout
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError
from cordstream.store.database import locked
from cordstream.store.loading import Load
from cordstream.store.reshaping import is_blank, reshape
from cordstream.transports.files import Source

Progress = Callable[[str, float | None], object]


def fit(folder: Path, config: Config, source: Source, progress: Progress) -> float:
    """Returns the model's cost over every stored user, rather than over a sample."""
    batches = _batches(source, progress)
    first = next(batches)
    layout = Layout(schema=source.schema, secret=_secret(first, config.model.seed)).upgraded()
    with locked(folder), open_state(folder, config, 1, layout) as store:
        if source.numbered and (store.users or store.unfolded()):
            raise InputError(
                f"{source.name} has no id column or events.key, so it would replace users "
                f"1, 2, 3… of the state in {folder}. Choose a new folder with --state"
            )
        if store.progress.kafka:
            raise InputError(
                f"the state in {folder} follows Kafka; add to it with `cordstream produce`"
            )
        pipeline, blank = Pipeline(store, config, Clock(), Metrics()), is_blank(store)
        with store.without_wal() if blank else nullcontext(), store.transaction():
            if blank and not store.model:  # after a fit that failed, the secret is another file's
                reshape(store, replace(store.layout, secret=layout.secret))
            _expire(pipeline)
            cost = _load(pipeline, chain([first], batches), source.counts_clicks, progress)
        if store.removals:
            store.scrub()
    return cost


def _batches(source: Source, progress: Progress) -> Iterator[ProfileBatch]:
    for batch in source.batches():
        progress("Reading", source.progress)
        yield batch


def _expire(pipeline: Pipeline) -> None:
    if pipeline.store.serving.expire_after:
        pipeline.store.start_sweep()
        while pipeline.store.progress.sweep.shards_left:
            Sweeping(pipeline).advance(pipeline.commit)


def _load(
    pipeline: Pipeline, batches: Iterable[ProfileBatch], of_clicks: bool, progress: Progress
) -> float:
    store = pipeline.store
    with Load(store) as load:
        load.add(batches, pipeline.clock.now_ms())
        progress("Summarising", None)
        snapshot = load.summarise(lambda users: pipeline.gate.admit(users, store.find)[0])
        progress("Refining", None)
        model = _refine(pipeline, snapshot, of_clicks)
        for shard in load.write(model):
            progress("Labelling", (shard + 1) / store.addresses.shard_count)
    histograms = store.whole_census().histograms
    return float(model.geometry.spread(histograms).sum() / store.users)


def _secret(first: ProfileBatch, seed: int) -> bytes:
    """The secret orders the users, and so decides the model: the same data must give the same."""
    head = first[:1000]
    digest = hashlib.sha256(
        str(seed).encode() + head.ids.packed().tobytes() + head.levels.tobytes()
    )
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
