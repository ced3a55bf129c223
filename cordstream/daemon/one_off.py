"""Running commands on a state, whether or not a daemon is running on it."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cordstream.clock import Clock
from cordstream.commands.definitions import Command
from cordstream.config import Config
from cordstream.metrics import Metrics
from cordstream.node.frontend import Frontend
from cordstream.node.handlers import dispatch
from cordstream.node.monitor import Monitor
from cordstream.node.node import Node
from cordstream.node.standalone import Standalone
from cordstream.schema.errors import CordstreamError
from cordstream.schema.units import Duration
from cordstream.store.database import locked
from cordstream.store.reader import Reader


@contextmanager
def stand_in(folder: Path, config: Config) -> Iterator[Callable[[Command], Any]]:
    """A node that serves no HTTP, refines nothing and leaves the state's settings as they are."""
    with Reader(folder) as state:
        serving, follows_kafka = state.serving, state.stored_progress().kafka
    if follows_kafka:
        raise CordstreamError(f"the state in {folder} follows Kafka, so its daemon must be running")
    expire_after = Duration(serving.expire_after) if serving.expire_after else None
    config = replace(
        config,
        schema=None,
        kafka=None,
        model=replace(
            config.model, refine_every=Duration(1e12), min_segment_users=serving.least_users
        ),
        users=replace(config.users, expire_after=expire_after),
        http=replace(config.http, min_weight=serving.min_weight),
    )
    monitor, stopping = Monitor(Clock(), Metrics()), threading.Event()
    frontend = Frontend(folder, config, monitor)

    def work(node: Node) -> None:
        with closing(node):
            while not stopping.is_set() or node.maintenance.audience_counting.pending:
                for make_job, result in frontend.take_queued(node.step()):
                    node.jobs.start(make_job(node.controls), result)
            node.maintenance.finish()

    with locked(folder), ThreadPoolExecutor(2) as threads:
        loop = threads.submit(work, Node(folder, config, Standalone, monitor, threads))
        try:
            yield partial(dispatch, frontend)
        finally:
            stopping.set()
            loop.result()
