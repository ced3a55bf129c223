"""Pictures of fitted estimators, as matplotlib figures. They need the `plot` extra."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from cordstream.algorithms import ncsom
from cordstream.algorithms.geometry import Geometry, frequency_centres
from cordstream.compiled import Array
from cordstream.estimators.cord import Cord
from cordstream.estimators.rtc import RTC
from cordstream.schema.errors import InputError, shorten, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TOPICS = 36  # panels or columns that are drawn unless `topics` says otherwise
_PLAIN: dict[str, Any] = {"parse_math": False}  # a name may hold a dollar sign


def similarity_map(estimator: Any) -> Figure:
    """Of a `Cord`, `NCSOM` or `RTC`. Bright basins are clusters, and dots are users."""
    neurons, users = _map_of(estimator)
    side, geometry = ncsom.side_of(neurons), estimator.geometry_
    figure = new_figure(7, 6)
    axes = figure.subplots()
    heights = ncsom.similarity_map(geometry, neurons).reshape(side, side)
    figure.colorbar(axes.imshow(heights, cmap="gray_r"), label="distance to neighbours")
    rows, columns = np.indices((side, side)).reshape(2, -1)
    areas = (300 / side) ** 2 * users / max(users.max(), 1)
    axes.scatter(columns, rows, areas, color="tab:blue", alpha=0.6, linewidths=0)
    if isinstance(estimator, Cord):
        homes = geometry.between(estimator.centroids_, neurons).argmin(axis=1)
        for home in np.unique(homes):
            text = ", ".join(map(str, estimator.segment_ids_[homes == home]))
            box = {"boxstyle": "round,pad=0.2", "facecolor": "gold", "linewidth": 0}
            axes.text(home % side - 0.42, home // side - 0.42, text, va="top", size=8, bbox=box)
    axes.set(title="Similarity map", xticks=[], yticks=[])
    return figure


def topic_planes(estimator: Any, topics: Sequence[str] | None = None) -> Figure:
    """The map once for each topic: its mean rank, or its commonest level if it has no order."""
    neurons, users = _map_of(estimator)
    side, geometry = ncsom.side_of(neurons), estimator.geometry_
    chosen = _chosen(geometry, topics)
    figure, panels = _panels(geometry, chosen, 2.6, 2.1)
    least = getattr(estimator, "min_segment_users", 1)
    hidden = (users < least) & (least > 1)
    for t, axes in zip(chosen, panels, strict=True):
        topic, weights = geometry.schema.topics[t], geometry.split(neurons)[t]
        ranks = weights @ np.arange(len(topic.levels)) if topic.ordered else weights.argmax(axis=1)
        colours, top = "viridis" if topic.ordered else "turbo", len(topic.levels) - 1
        plane = np.where(hidden, np.nan, ranks).reshape(side, side)
        image = axes.imshow(plane, cmap=colours, vmin=0, vmax=top)
        ticks = range(0, top + 1, math.ceil((top + 1) / 8))
        labels = [str(topic.levels[rank])[:12] for rank in ticks]
        figure.colorbar(image, shrink=0.85).set_ticks(ticks, labels=labels, size=7, **_PLAIN)
        axes.set(xticks=[], yticks=[])
    return figure


def segment_profiles(estimator: Any, topics: Sequence[str] | None = None) -> Figure:
    """A row for each centroid and a column for each topic, shaded by rank."""
    check_is_fitted(estimator)
    geometry, centroids = estimator.geometry_, estimator.centroids_
    chosen = _chosen(geometry, topics)
    titles, heights = zip(*(_column(geometry, centroids, t) for t in chosen), strict=True)
    names = [str(label) for label in range(len(centroids))]
    if isinstance(estimator, Cord):
        shares = estimator.counts_ / max(estimator.counts_.sum(), 1)
        rows = zip(estimator.segment_ids_, estimator.segment_names_, shares, strict=True)
        names = [f"{segment}: {name[:60]} ({share:.1%})" for segment, name, share in rows]
    figure = new_figure(6 + 0.32 * len(chosen), 2.2 + 0.3 * len(centroids))
    axes = figure.subplots()
    image = axes.imshow(np.transpose(heights), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image).set_ticks([0, 1], labels=["lowest", "highest"])
    axes.set_xticks(range(len(chosen)), titles, rotation=45, ha="right", **_PLAIN)
    axes.set_yticks(range(len(names)), names, **_PLAIN)
    axes.set_title("Segment profiles")
    return figure


def membership_functions(estimator: Any, topics: Sequence[str] | None = None) -> Figure:
    """Each ordered topic's fuzzification: a triangle for each level, over its area of influence."""
    check_is_fitted(estimator)
    geometry = estimator.geometry_
    chosen = [t for t in _chosen(geometry, topics) if geometry.schema.topics[t].ordered]
    figure, panels = _panels(geometry, chosen, 3.4, 1.9)
    for t, axes in zip(chosen, panels, strict=True):
        shares = geometry.split(geometry.audience)[t]
        centres = frequency_centres(shares)
        for rank, level in enumerate(geometry.schema.topics[t].levels):
            peak = np.arange(len(shares)) == rank
            colour, half = f"C{rank}", shares[rank] / 2
            axes.plot([0, *centres, 1], np.pad(peak, 1, "edge"), color=colour, lw=1.2)
            axes.axvspan(centres[rank] - half, centres[rank] + half, color=colour, alpha=0.15, lw=0)
            if (room := int(50 * shares[rank])) >= 3:
                axes.text(centres[rank], 1.05, str(level)[:room], ha="center", size=7, **_PLAIN)
        axes.set(xlim=(0, 1), ylim=(0, 1.22), yticks=[0, 1])
    figure.supxlabel("share of users, from the lowest level up", size=9)
    return figure


def new_figure(width: float, height: float) -> Figure:
    """A figure that needs no display."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise InputError("plots need matplotlib: pip install 'cordstream[plot]'") from None
    return Figure((width, height), layout="constrained")


def _map_of(estimator: Any) -> tuple[Array, Array]:
    """The neurons, and the users of each."""
    check_is_fitted(estimator)
    if isinstance(estimator, Cord) and estimator.checkpoint_.neurons.size:
        return estimator.checkpoint_.neurons, estimator.checkpoint_.neuron_users
    if hasattr(estimator, "similarity_map_") or (isinstance(estimator, RTC) and estimator.side):
        return estimator.centroids_, estimator.counts_
    raise InputError(f"this {type(estimator).__name__} has no map")


def _column(geometry: Geometry, centroids: Array, t: int) -> tuple[str, Array]:
    """A title, and a height from 0 to 1 for each centroid.

    That is the mean rank or, with no order, the share of the level that varies most.
    """
    topic, weights = geometry.schema.topics[t], geometry.split(centroids)[t]
    if topic.ordered:
        return topic.name[:30], weights @ np.linspace(0, 1, len(topic.levels))
    rank = weights.var(axis=0).argmax()
    return f"{topic.name[:20]} = {str(topic.levels[rank])[:14]}", weights[:, rank]


def _chosen(geometry: Geometry, topics: Sequence[str] | None) -> list[int]:
    """By default the topics on which users differ most, in the schema's order."""
    names = geometry.schema.names
    if topics is None:
        spreads = geometry.per_topic(geometry.audience * geometry.costs(geometry.audience[None])[0])
        return sorted(np.argsort(-spreads, kind="stable")[:MOST_TOPICS].tolist())
    if not topics:
        raise InputError("topics must name at least one topic")
    for name in topics:
        if name not in names:
            raise InputError(f"no topic {shorten(name)}{suggest(str(name), names)}")
    return [names.index(name) for name in topics]


def _panels(
    geometry: Geometry, chosen: list[int], width: float, height: float
) -> tuple[Figure, list[Any]]:
    if not chosen:
        raise InputError("there is no topic that this plot can show")
    columns = math.ceil(math.sqrt(len(chosen)))
    rows = math.ceil(len(chosen) / columns)
    figure = new_figure(width * columns, height * rows)
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(len(chosen))]
    for t, axes in zip(chosen, panels, strict=True):
        title = textwrap.fill(geometry.schema.names[t], 26, max_lines=2, placeholder="…")
        axes.set_title(title, size=9, loc="left", **_PLAIN)
    return figure, panels
