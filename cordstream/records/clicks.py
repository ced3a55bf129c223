"""From page views to new records, with each user's counters kept in their record."""

from collections.abc import Callable

import numpy as np

from cordstream.compiled import Array
from cordstream.profiles.counter import EventCounter
from cordstream.profiles.edges import LevelRule
from cordstream.profiles.events import ERASURE, Events
from cordstream.records.keys import KeyIndex
from cordstream.records.precedence import STANDING, VIEW, Admission, judge, set_standings, standings
from cordstream.records.record import is_profile
from cordstream.records.users import Layout, Users
from cordstream.schema.batch import ERASE, ProfileBatch
from cordstream.schema.topics import UNKNOWN


def counter_fields(counter: EventCounter) -> tuple[tuple[str, str, tuple[int, ...]], ...]:
    kinds = [(name, counter.dtype[name]) for name in counter.dtype.names or ()]
    return tuple((name, kind.base.str, kind.shape) for name, kind in kinds)


def count_views(
    counter: EventCounter,
    layout: Layout,
    events: Events,
    fetch: Callable[[Array], Array],
    now_ms: int,
) -> tuple[Users, Array]:
    """A new record for each user whom `events` change, and each event's `Admission`.

    `fetch` gives identities' present records.
    """
    keys = layout.identities(events.users)
    lasts, rows = np.unique(KeyIndex.of_rows(keys).get(keys), return_inverse=True)
    stored, erases = fetch(keys[lasts]), events.topics == ERASURE
    arriving, after = np.zeros(len(events), STANDING), standings(stored)
    arriving["kind"], arriving["ts"] = np.where(erases, ERASE, VIEW), events.ts
    admissions = judge(arriving, rows, after, now_ms)
    accepted = admissions == Admission.ACCEPTED

    last_erasures = np.full(len(stored), -1)
    np.maximum.at(last_erasures, rows[erases], np.flatnonzero(erases))
    counted = accepted & (np.arange(len(events)) > last_erasures[rows])
    counters = _counters(counter, stored, is_profile(stored) & (last_erasures < 0))
    counter.add(counters, rows[counted], events[counted])
    levels, scaled_from = counter.rule.cut(counters["counts"])
    batch = ProfileBatch.of(events.users[lasts], levels, now_ms, scaled_from=scaled_from)
    users = layout.users(batch, now_ms)
    users.records["counters"] = counters
    set_standings(users.records, slice(None), after)
    return users.where(np.bincount(rows[accepted], minlength=len(users)) > 0), admissions


def _counters(counter: EventCounter, stored: Array, known: Array) -> Array:
    """A profile that came ready-made counts as the fewest views that would give its levels."""
    counters = np.zeros(len(stored), counter.dtype)
    counters[known] = stored["counters"][known]
    if len(plain := np.flatnonzero(known & (counters["latest"] == 0))):
        counters["latest"][plain] = stored["ts"][plain]
        for t, edges in enumerate(counter.rule.edges):
            ranks = stored["levels"][plain, t]
            counters["counts"][plain, t] = np.take(
                [0, *edges], np.where(ranks == UNKNOWN, 0, ranks)
            )
        totals = np.maximum(counters["counts"][plain].sum(axis=1), 1)
        counters["counts"][plain] *= np.maximum(stored["scaled_from"][plain] / totals, 1)[:, None]
    return counters


def level_again(rule: LevelRule, records: Array) -> Array:
    """Cut stored counters into levels again, in place. Returns which records that changed."""
    levels, scaled_from = rule.cut(records["counters"]["counts"])
    changed = (levels != records["levels"]).any(axis=1) | (scaled_from != records["scaled_from"])
    changed &= records["counters"]["latest"] > 0
    records["levels"][changed], records["scaled_from"][changed] = (
        levels[changed],
        scaled_from[changed],
    )
    return np.asarray(changed)
