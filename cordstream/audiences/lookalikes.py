"""Fitting a lookalike, and saying how good it is."""

import numpy as np

from cordstream.algorithms.geometry import Geometry
from cordstream.algorithms.lookalike import Design, offsets_of, table_of
from cordstream.algorithms.tiers import totals
from cordstream.compiled import Array
from cordstream.model.snapshot import Sample
from cordstream.schema.audiences import Lift, LookalikeReport, ScoreTable, TopicEffect
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema

LEAST_SEEDS = 50
_MOST_FITTED, _MOST_CELLS = 30_000, 3_000_000  # profiles of either kind; their levels
_FOLDS, _ENOUGH_HELD_OUT = 5, 400
_REACHES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
_SHOWN_TOPICS = 10


def fit_lookalike(
    schema: Schema, seeds: Sample, everyone: Sample, reach: float, given: int
) -> tuple[ScoreTable, LookalikeReport]:
    """`given` is how many seeds were asked for. The same profiles always give the same result."""
    if (found := len(seeds.levels)) < LEAST_SEEDS:
        raise InputError(
            f"a lookalike needs {LEAST_SEEDS} seeds with a profile; {found:,} of {given:,} have one"
        )
    rng = np.random.default_rng(0)
    both = Sample.concatenate([_some(seeds, rng), others := _some(everyone, rng)])
    is_seed = np.arange(len(both.levels)) < len(both.levels) - len(others.levels)
    design, fold = Design(schema, both.levels), np.arange(len(is_seed)) % _FOLDS
    places: list[Array] = []
    while len(places) < _FOLDS and sum(map(len, places)) < _ENOUGH_HELD_OUT:
        held = fold == len(places)
        scores = design.matrix @ design.fit(1.0 * (is_seed & ~held), 1.0 * (~is_seed & ~held))
        places.append(_places(scores[is_seed & held], scores[~is_seed & held]))
    volume = np.nan_to_num(totals(Geometry(schema), both.levels, both.scaled_from))
    tested = np.concatenate([np.flatnonzero(is_seed & (fold == f)) for f in range(len(places))])
    by_volume, by_table = _places(volume[tested], volume[~is_seed]), np.concatenate(places)
    by_volume = by_volume if by_volume.mean() >= 0.5 else 1 - by_volume
    scores = design.fit(1.0 * is_seed, 1.0 * ~is_seed)
    report = LookalikeReport(
        seeds=given,
        seeds_found=found,
        reach=reach,
        auc=round(float(by_table.mean()), 3),
        volume_auc=round(float(by_volume.mean()), 3),
        warning=_warning(by_table.mean(axis=1), by_volume.mean(axis=1)),
        topics=_effects(schema, scores, design.matrix[~is_seed].mean(axis=0)),
        lifts=[Lift(share, _lift(by_table, share)) for share in sorted({*_REACHES, reach})],
    )
    return table_of(schema, scores, everyone.levels, reach), report


def _some(sample: Sample, rng: np.random.Generator) -> Sample:
    """In random order."""
    levels, size = sample.levels, len(sample.levels)
    most = min(_MOST_FITTED, _MOST_CELLS * size // max(int(np.count_nonzero(levels)), 1))
    rows = rng.permutation(size)[:most]
    scaled_from = np.zeros(size) if sample.scaled_from is None else sample.scaled_from
    return Sample(levels[rows], scaled_from[rows])


def _places(seeds: Array, others: Array) -> Array:
    """[seed, 2]: the shares of the others that score less, and no more. Their mean is the AUC."""
    ordered = np.sort(others.round(9))
    found = [np.searchsorted(ordered, seeds.round(9), side) for side in ("left", "right")]
    return np.column_stack(found) / max(len(ordered), 1)


def _lift(places: Array, reach: float) -> float:
    """A seed that ties with others is anywhere among them."""
    low, high = places.T
    inside = np.clip((high - (1 - reach) + 1e-12) / (high - low + 1e-12), 0, 1)
    return round(float(inside.mean() / reach), 2)


def _warning(by_table: Array, by_volume: Array) -> str | None:
    def beats(gains: Array) -> bool:
        return bool(gains.mean() > max(2.5 * gains.std() / np.sqrt(len(gains)), 0.01))

    if not beats(by_table - 0.5):
        return "it finds the seeds no better than chance"
    if not beats(by_table - by_volume):
        return "it finds the seeds no better than volume alone: choosing by how much people read"
    return None


def _effects(schema: Schema, scores: Array, shares: Array) -> list[TopicEffect]:
    """A topic matters by how much its scores differ between users."""
    offsets = offsets_of(schema)
    means, squares = (np.add.reduceat(shares * scores**power, offsets[:-1]) for power in (1, 2))
    spreads = np.sqrt(np.maximum(squares - means**2, 0))
    return [
        TopicEffect(
            schema.names[t],
            round(float(spreads[t] / spreads.sum()), 3),
            schema.topics[t].levels[int(scores[offsets[t] : offsets[t + 1] - 1].argmax())],
        )
        for t in np.argsort(-spreads, kind="stable")[:_SHOWN_TOPICS].tolist()
        if spreads[t] > 0
    ]
