"""The daemon's pipeline run once over a file, in one transaction: all of it is stored, or none."""

import hashlib
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cordstream.config import Config
from cordstream.daemon.clock import Clock
from cordstream.daemon.opening import open_state
from cordstream.daemon.pipeline import Pipeline
from cordstream.daemon.sweeper import Sweeper
from cordstream.engine import catalogue
from cordstream.engine.keys import SECRET_BYTES
from cordstream.engine.refinement import Refinement
from cordstream.engine.users import Layout
from cordstream.metrics import Metrics
from cordstream.schema.batch import ProfileBatch
from cordstream.schema.errors import InputError
from cordstream.store.database import locked
from cordstream.store.reader import Reader
from cordstream.store.reshaping import is_blank, reshape
from cordstream.store.writer import Writer
from cordstream.transports.files import Source

Progress = Callable[[str, float | None], object]


def fit(folder: Path, config: Config, source: Source, progress: Progress) -> None:
    batches = source.batches()
    first = next(batches)
    layout = Layout(schema=source.schema, secret=_secret(first, config.model.seed))
    with locked(folder), open_state(folder, config, 1, layout) as store:
        if source.numbered and (store.users or store.pending):
            raise InputError(
                f"{source.name} has no id column or events.key, so it would replace users "
                f"1, 2, 3… of the state in {folder}. Choose a new folder with --state"
            )
        if store.notes.kafka:
            raise InputError(
                f"the state in {folder} follows Kafka; add to it with `cordstream produce`"
            )
        pipeline = Pipeline(store, config, Clock(), Metrics())
        with store.transaction():
            if is_blank(store) and not store.model and not store.notes.kafka:  # a fit that failed
                reshape(store, replace(store.layout, secret=layout.secret), {})
            for batch in chain([first], batches):
                if source.progress and not config.summary.expected_users:
                    store.summary.tree.expected_users = (
                        store.users + source.accepted / source.progress
                    )
                pipeline.ingest(batch)
                progress("Reading", source.progress)
            progress("Summarising", None)
            store.fold_all()
            progress("Refining", None)
            _refine(pipeline, store, config)
            sweeper = Sweeper(pipeline)
            while store.notes.sweep.shards_left:
                progress("Labelling", 1 - sweeper.backlog / max(store.users, 1))
                sweeper.step()
            store.fold_all()
        if store.removals:
            store.scrub()


def _secret(first: ProfileBatch, seed: int) -> bytes:
    """The secret orders the users, and so decides the model: the same data must give the same."""
    head = first[:1000]
    digest = hashlib.sha256(
        str(seed).encode() + head.ids.packed().tobytes() + head.levels.tobytes()
    )
    return digest.digest()[:SECRET_BYTES]


def _refine(pipeline: Pipeline, store: Writer, config: Config) -> None:
    snapshot, least = pipeline.snapshot(), store.facts.least_users
    if snapshot.points.users < least:
        raise InputError(
            f"a model needs {least} users with a known level, not {snapshot.points.users:.0f}"
        )
    settings = replace(config.model, min_segment_users=least)
    now_ms = pipeline.clock.now_ms()
    outcome = Refinement(
        snapshot, settings, store.checkpoint, store.model, now_ms, forced=True
    ).run()
    pipeline.decide(catalogue.refined(store.catalogue, store.model, outcome, {}))


def exact_cost(state: Reader) -> float:
    """The model's cost over every stored user, rather than over a sample."""
    model = state.model
    assert model
    histograms, users = np.zeros(model.centroids.shape), 0
    for chunk in state.scan():
        levels = chunk.levels
        histograms += model.geometry.histograms(
            levels, model.scorer(levels).which[:, 0], len(model.ids)
        )
        users += len(chunk)
    return float(model.geometry.spread(histograms).sum() / max(users, 1))
