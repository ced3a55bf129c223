"""Crediting outcomes to the segments and audiences that their users are in."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cordstream.compiled import Array
from cordstream.node.pipeline import Pipeline, Step
from cordstream.profiles.tally import Tally
from cordstream.records.record import ALIAS, is_kind
from cordstream.records.tails import links_of
from cordstream.schema.memberships import targeted
from cordstream.schema.outcomes import FORGET, KINDS, Outcomes
from cordstream.schema.texts import Texts
from cordstream.store.ledger import AUDIENCE, EVERYONE, SEGMENT, LedgerChange, Total

_LISTED_AT_ONCE = 1_000_000  # outcomes times audiences


def credit(
    pipeline: Pipeline, step: Step, outcomes: Outcomes, follows: bool = True
) -> list[Outcomes]:
    """Extend a step with the outcomes of this node's users. Returns those for other homes.

    A repeat is noticed at the home of the id that it came with. If that is an alias, and the
    outcome `follows` it, it then goes on to the login.
    """
    store = pipeline.store
    for row in np.flatnonzero(outcomes.kinds == FORGET).tolist():
        campaign, mark = outcomes.campaigns[row], int(outcomes.marks[row])
        for home in [mark - 1] if mark else store.serving.served:
            change = step.totals.setdefault(home, LedgerChange())
            change.totals = [row for row in change.totals if row[0] != campaign]
            change.forgotten.append(campaign)
    outcomes = outcomes[outcomes.kinds != FORGET]
    keys = store.layout.identities(outcomes.users)
    own = np.isin(homes := store.layout.home(keys), store.serving.served)
    forwarded, new = [outcomes[~own]], own.copy()
    new[own] = _note_marks(pipeline, step, homes[own], outcomes.marks[own])
    step.outcomes["stale"] += int(np.count_nonzero(own & ~new))
    outcomes, homes, users = outcomes[new], homes[new], pipeline.present(step, keys[new])
    aliases = is_kind(users.records, ALIAS) & follows
    if aliases.any():
        logins = Texts.of(links[-1][1] for _, links in links_of(users[aliases]))
        onward = replace(outcomes[aliases], users=logins, marks=np.zeros(len(logins), np.uint64))
        forwarded += credit(pipeline, step, onward, follows=False)
    most = _LISTED_AT_ONCE // (len(store.catalogue.audiences) + 3)
    for home in np.unique(homes[~aliases]).tolist():
        rows = np.flatnonzero((homes == home) & ~aliases)
        for part in (rows[start : start + most] for start in range(0, len(rows), most)):
            add_totals(
                pipeline, step, home, _count(pipeline, outcomes[part], users.records.take(part))
            )
    step.outcomes["credited"] += int(np.count_nonzero(~aliases))
    return forwarded


def _note_marks(pipeline: Pipeline, step: Step, homes: Array, marks: Array) -> Array:
    """Which are no repeats."""
    new, marked, ledger = np.ones(len(marks), bool), marks > 0, pipeline.store.ledger
    if marked.any():
        unsaved = Tally()
        unsaved.number(
            np.frombuffer(b"".join(one.marks for one in step.totals.values()), np.uint64)
        )
        new[marked] = ~ledger.knows(marks[marked]) & (unsaved.number(marks[marked]) == 0)
    for home in np.unique(homes[marked & new]).tolist():
        change = step.totals.setdefault(home, LedgerChange())
        change.start = ledger.marks_so_far(home)
        change.marks += marks[marked & new & (homes == home)].tobytes()
    return new


def _count(pipeline: Pipeline, outcomes: Outcomes, records: Array) -> Iterable[Total]:
    """An unknown user's outcome counts only for the campaign as a whole."""
    store, now_ms = pipeline.store, pipeline.clock.now_ms()
    known = np.flatnonzero(store.alive(records, now_ms))
    scored = store.memberships(store.scored(records.take(known), now_ms))
    segments = targeted(scored.rows, store.serving.min_weight).ravel()
    ids, places = np.unique(segments[segments > 0], return_inverse=True)
    targets = [EVERYONE, *(f"{SEGMENT}{id}" for id in ids)]
    rows = [np.arange(len(outcomes)), known.repeat(2)[segments > 0]]
    columns = [np.zeros(len(outcomes), int), 1 + places]
    if lists := scored.audiences:
        rows.append(known.repeat(np.diff(lists.ends)))
        columns.append(len(targets) + lists.which.astype(int))
        targets += (f"{AUDIENCE}{id}" for id in lists.ids)
    campaigns = [*set(outcomes.campaigns)]
    numbers = {campaign: at for at, campaign in enumerate(campaigns)}
    which, row = np.array([numbers[one] for one in outcomes.campaigns]), np.concatenate(rows)
    pairs, pair = np.unique(
        which[row] * len(targets) + np.concatenate(columns), return_inverse=True
    )
    counts = np.bincount(pair * len(KINDS) + outcomes.kinds[row], minlength=len(KINDS) * len(pairs))
    for code, own in zip(pairs.tolist(), counts.reshape(-1, len(KINDS)).tolist(), strict=True):
        yield campaigns[code // len(targets)], targets[code % len(targets)], own[0], own[1], own[2]


def add_totals(pipeline: Pipeline, step: Step, home: int, more: Iterable[Total]) -> None:
    change, more = step.totals.setdefault(home, LedgerChange()), list(more)
    campaigns = {row[0] for row in more} - set(change.forgotten)
    stored = (row for campaign in campaigns for row in pipeline.store.ledger.totals(home, campaign))
    before, after = ({row[:2]: row for row in rows} for rows in (stored, change.totals))
    for campaign, target, impressions, clicks, conversions in more:
        key = campaign, target
        old = after.get(key) or before.get(key) or (*key, 0, 0, 0)
        after[key] = *key, old[2] + impressions, old[3] + clicks, old[4] + conversions
    change.totals = sorted(after.values())
