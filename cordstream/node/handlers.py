"""What each command does. `HANDLERS` is the one table from a command's type to its handler.

A handler's arguments depend on the kind of its command:

- A `Query` or a `Write` gets the frontend, on the caller's thread, and returns the answer.
- A `NodeCommand` gets the node's controls, and returns a job for its loop.
- A `LeaderCommand` gets the leadership as well.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import msgpack
from msgspec.structs import replace

from cordstream.commands import definitions as commands
from cordstream.commands.definitions import Command, Named, Receipt, Refusal, Version
from cordstream.logs import log
from cordstream.model import catalogue
from cordstream.node import audiences
from cordstream.node.controls import Controls
from cordstream.node.frontend import Frontend
from cordstream.node.jobs import Job, done, wait
from cordstream.node.role import Leadership
from cordstream.schema.batch import Rejection
from cordstream.schema.errors import RequestError, shorten
from cordstream.schema.outcomes import Outcomes
from cordstream.schema.status import Health
from cordstream.views.comparison import compare
from cordstream.wire.bodies import split_events, split_messages
from cordstream.wire.keys import key_of
from cordstream.wire.outcomes import decode_outcomes

_SETTLE_S = 2


def dispatch(frontend: Frontend, command: Command) -> Any:
    """Run a command from any thread but the loop's, and return its answer."""
    if isinstance(command, commands.Query | commands.Write):
        return HANDLERS[type(command)](frontend, command)
    return frontend.on_loop(lambda node: execute(node, command))


def execute(node: Controls, command: Command) -> Job:
    """The job for a command. It is a generator, so a refusal fails the job and not the loop."""
    handler: Callable[..., Job] = partial(HANDLERS[type(command)], node, command)
    if isinstance(command, commands.LeaderCommand):
        return (yield from node.on_leader(command, handler))
    return (yield from handler())


def _health(frontend: Frontend, _: commands.GetHealth) -> Health:
    monitor = frontend.monitor
    problems = monitor.report.status.audience_problems
    outcomes = monitor.metrics.totals()
    return Health([*frontend.samples], [*monitor.rejects], outcomes, *monitor.skips(), problems)


def _render_metrics(frontend: Frontend, _: commands.RenderMetrics) -> bytes:
    return frontend.monitor.metrics.render(frontend.status())


def _count_http(frontend: Frontend, command: commands.CountHttp) -> None:
    frontend.monitor.metrics.add_http(command.lookups, command.seconds, command.codes)


def _count_refusal(frontend: Frontend, command: commands.CountRefusal) -> None:
    frontend.monitor.rejected([("HTTP", f"a whole request to {command.route}: {command.reason}")])


def _ingest(frontend: Frontend, command: commands.Ingest) -> Receipt:
    messages, decoder = split_messages(command.body, command.media_type), frontend.decoder
    now_ms, skipped = frontend.monitor.clock.now_ms(), Counter[str]()
    batch, rejections = decoder.decode(messages, now_ms, skipped=skipped)
    frontend.submit(batch, decoder.schema)
    frontend.monitor.skipped(skipped)
    return _receipt(frontend, len(messages), rejections)


def _ingest_events(frontend: Frontend, command: commands.IngestEvents) -> Receipt:
    messages, source = split_events(command.body, command.media_type), frontend.event_input
    sent = np.full(len(messages), frontend.monitor.clock.now_ms())
    events, rejections = source.decode(messages, sent)
    frontend.submit(events, source.topics.schema)
    return _receipt(frontend, len(messages), rejections)


def _ingest_outcomes(frontend: Frontend, command: commands.IngestOutcomes) -> Receipt:
    messages = split_messages(command.body, command.media_type)
    known = frontend.monitor.report.campaigns
    outcomes, rejections = decode_outcomes(messages, known, frontend.config.events)
    frontend.submit(outcomes)
    return _receipt(frontend, len(messages), rejections)


def _delete_campaign(frontend: Frontend, command: commands.DeleteCampaign) -> None:
    if command.id not in frontend.monitor.report.campaigns:
        raise RequestError(404, f"there is no campaign {shorten(command.id)}")
    frontend.submit(Outcomes.forgetting(command.id))


def _receipt(frontend: Frontend, messages: int, rejections: list[Rejection]) -> Receipt:
    frontend.monitor.rejected(("HTTP", reason) for _, reason in rejections)
    return Receipt(messages - len(rejections), [Refusal(*rejection) for rejection in rejections])


def _erase(message: object, frontend: Frontend, command: Any) -> None:
    """Submit what a producer would send for this user: a tombstone, or a suppression."""
    value, now_ms = message and msgpack.encode(message), frontend.monitor.clock.now_ms()
    decoder = frontend.decoder
    batch, rejections = decoder.decode([value], now_ms, [key_of(command.user.encode())])  # type: ignore[list-item]
    if rejections:
        raise RequestError(422, rejections[0].reason)
    frontend.submit(batch, decoder.schema)


def _resume_expiry(node: Controls, _: commands.ResumeExpiry) -> Job:
    yield from ()
    node.maintenance.clock_watch.resume_expiry()


def _refine_on_timer(node: Controls, _: commands.RefineOnTimer, leader: Leadership) -> Job:
    yield from node.refiner.refine(leader, forced=False)
    return Version(node.store.catalogue.version)


def _refine(node: Controls, _: commands.Refine, leader: Leadership) -> Job:
    yield from node.refiner.refine(leader, forced=True)
    return (yield from _settled_version(node))


def _apply_cells(node: Controls, command: commands.ApplyCells, leader: Leadership) -> Job:
    previews, before = node.refiner.previews, node.store.catalogue
    if command.preview is None:
        yield from node.refiner.refine(leader, True, previews.neurons(before, command.cells))
    else:
        now_ms = node.pipeline.clock.now_ms()
        _decide(node, leader, previews.decision(command.preview, before, node.model(), now_ms))
        log.info("preview applied", model=node.store.catalogue.version)
    return (yield from _settled_version(node))


def _preview_cells(node: Controls, command: commands.PreviewCells, leader: Leadership) -> Job:
    previews, store = node.refiner.previews, node.store
    picked = previews.neurons(store.catalogue, command.cells, command.edition)
    snapshot, last = (yield from leader.gather(forced=False)), node.model()
    if not snapshot.points.users:
        raise RequestError(409, "there are no users")
    refined = yield from node.refiner.compute(snapshot, picked)
    name = previews.keep(store.checkpoint, last, refined)
    return replace(compare(store, snapshot, last, refined.model), preview=name)


def _compare_model(node: Controls, command: commands.CompareModel, leader: Leadership) -> Job:
    last, other = node.model(), node.model(command.version)
    return compare(node.store, (yield from leader.gather(forced=False)), last, other)


def _pin_model(node: Controls, command: commands.PinModel, leader: Leadership) -> Job:
    last, wanted, now_ms = node.model(), node.model(command.version), node.pipeline.clock.now_ms()
    _decide(node, leader, catalogue.pinned(node.store.catalogue, last, wanted, now_ms))
    log.info("model pinned", wanted=wanted.version, model=node.store.catalogue.version)
    return (yield from _settled_version(node))


def _unpin(node: Controls, _: commands.Unpin, leader: Leadership) -> Job:
    _decide(node, leader, catalogue.unpinned(node.store.catalogue))
    log.info("model unpinned")
    return done(Version(node.store.catalogue.version))


def _rename_segment(node: Controls, command: commands.RenameSegment, leader: Leadership) -> Job:
    model, segment = node.model(), command.segment
    _decide(node, leader, catalogue.renamed(node.store.catalogue, model, segment, command.name))
    return done(Named(segment, node.store.catalogue.name(model, segment)))


HANDLERS: dict[type[Command], Callable[..., Any]] = {
    commands.GetStatus: lambda frontend, _: frontend.status(),
    commands.CheckLoop: lambda frontend, _: frontend.stuck(),
    commands.GetHealth: _health,
    commands.RenderMetrics: _render_metrics,
    commands.CountHttp: _count_http,
    commands.CountRefusal: _count_refusal,
    commands.Ingest: _ingest,
    commands.IngestEvents: _ingest_events,
    commands.IngestOutcomes: _ingest_outcomes,
    commands.DeleteCampaign: _delete_campaign,
    commands.EraseUser: partial(_erase, None),
    commands.SuppressUser: partial(_erase, {"suppress": True}),
    commands.AllowUser: partial(_erase, {"suppress": False}),
    commands.ResumeExpiry: _resume_expiry,
    commands.RefineOnTimer: _refine_on_timer,
    commands.Refine: _refine,
    commands.ApplyCells: _apply_cells,
    commands.PreviewCells: _preview_cells,
    commands.CompareModel: _compare_model,
    commands.PinModel: _pin_model,
    commands.Unpin: _unpin,
    commands.RenameSegment: _rename_segment,
    commands.PutAudience: audiences.ask_leader,
    commands.EstimateAudience: audiences.ask_leader,
    commands.BuildAudience: audiences.build,
    commands.DeleteAudience: audiences.delete,
}


def _decide(node: Controls, leader: Leadership, decision: catalogue.Decision) -> None:
    leader.commit(node.pipeline.prepare_decision(decision))


def _settled_version(node: Controls) -> Job:
    """Wait a little for the counts to follow a new model, since the caller may look at once."""
    sweep = node.store.progress.sweep
    yield from wait(node.pipeline.clock, lambda: not sweep.shards_left, _SETTLE_S)
    if not sweep.shards_left:
        yield from node.maintenance.folding.finished()
    return Version(node.store.catalogue.version)
