"""What the commands on audiences do."""

import numpy as np
from msgspec.structs import replace

from cordstream.audiences import editing
from cordstream.commands import definitions as commands
from cordstream.model.snapshot import Sample
from cordstream.node.controls import Controls
from cordstream.node.jobs import Job, done, wait
from cordstream.node.role import Leadership
from cordstream.profiles.pseudonyms import pseudonyms
from cordstream.records.keys import IDENTITY
from cordstream.schema.audiences import Audience
from cordstream.schema.errors import RequestError
from cordstream.schema.names import checked_name
from cordstream.schema.texts import Texts
from cordstream.views import audiences as views

_SETTLE_S = 3


def ask_leader(node: Controls, command: commands.PutAudience | commands.EstimateAudience) -> Job:
    """Only keyed hashes of the seeds leave this node."""
    editing.check_brief(brief := command.brief)
    ids = Texts.of(dict.fromkeys(map(str, brief.seeds or ())))
    key = node.pipeline.config.pseudonym_key
    both = Texts.concatenate([ids, pseudonyms(ids, key)]) if key else ids
    seeds = node.store.layout.identities(both).tobytes()
    id = command.id if isinstance(command, commands.PutAudience) else None
    wanted = commands.BuildAudience(id, replace(brief, seeds=None), seeds, len(ids))
    return (yield from node.on_leader(wanted, lambda leader: build(node, wanted, leader)))


def build(node: Controls, command: commands.BuildAudience, leader: Leadership) -> Job:
    store, brief, id = node.store, command.brief, command.id
    if id is not None:
        editing.check_id(store.catalogue, id)
    name = checked_name(brief.name) if brief.name is not None else id or ""
    if brief.rule is not None:
        audience = views.audience_of_rule(store, brief.rule)
    else:
        audience = yield from _lookalike(node, command, leader)
    drawn = views.draw(store, node.pipeline.clock.now_ms())
    if id is None:
        return views.estimate(store, audience, drawn)
    # The sample's members are certainly users. If they are too few, the count will decide.
    found = len(views.members_of(store, audience, drawn))
    audience = replace(
        audience,
        name=name,
        iab=None if brief.iab is None else str(brief.iab),
        revision=store.catalogue.serial + 1,
        estimated_users=round(found / drawn.share),
        served=editing.is_large_enough(found, store.serving.least_users),
    )
    decision = editing.with_audience(store.catalogue, store.schema, id, audience)
    leader.commit(node.pipeline.prepare_decision(decision))
    if not audience.served or len(drawn.users.records) >= store.users:
        yield from wait(node.pipeline.clock, lambda: _is_settled(node, id), _SETTLE_S)
    return views.describe_audience(store, id)


def _is_settled(node: Controls, id: str) -> bool:
    store, sizes = node.store, node.store.audience_sizes()
    undecided = editing.serving(store.catalogue, sizes, store.serving.least_users)
    return (id in sizes or id not in store.catalogue.audiences) and not undecided


def _lookalike(node: Controls, command: commands.BuildAudience, leader: Leadership) -> Job:
    from cordstream.audiences.lookalikes import fit_lookalike

    schema, asked = node.store.schema, np.frombuffer(command.seeds, f"V{IDENTITY.itemsize}")
    seeds, logins = yield from leader.find_seeds(command.seeds)
    if logins:  # each person counts once, under however many ids they were named
        rest = np.setdiff1d(np.frombuffer(logins, asked.dtype), asked).tobytes()
        seeds = Sample.concatenate([seeds, (yield from leader.find_seeds(rest)).sample])
    records = views.draw(node.store, node.pipeline.clock.now_ms()).users.records
    everyone = Sample(np.ascontiguousarray(records["levels"]), records["scaled_from"])
    if not len(records):
        raise RequestError(409, "there are no users to compare the seeds with")
    reach = command.brief.reach or 0
    future = node.executor.submit(fit_lookalike, schema, seeds, everyone, reach, command.given)
    while not future.done():
        yield
    table, report = future.result()
    return Audience(name="", revision=0, table=table, lookalike=report)


def delete(node: Controls, command: commands.DeleteAudience, leader: Leadership) -> Job:
    decision = editing.without_audience(node.store.catalogue, command.id)
    leader.commit(node.pipeline.prepare_decision(decision))
    return done()
