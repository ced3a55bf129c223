"""The daemon as a process: its lock, its loop, its HTTP children and its signals."""

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from cordstream.clock import Clock
from cordstream.compiled import on_first_compile
from cordstream.config import Config
from cordstream.daemon.desk import Desk
from cordstream.daemon.link import Link
from cordstream.daemon.node import LinkFactory, Node
from cordstream.daemon.opening import require_schema
from cordstream.logs import Throttled, log
from cordstream.metrics import Metrics
from cordstream.schema.errors import InputError
from cordstream.store.checkpoints import Checkpoints
from cordstream.store.database import DiskError, locked
from cordstream.web.calls import Switchboard
from cordstream.web.supervisor import Supervisor

_DISK_RETRY_S = 2


def link_factory(config: Config, replica: bool = False, reattach: bool = False) -> LinkFactory:
    if config.kafka is None:
        if replica or reattach:
            raise InputError("this needs a [kafka] section in the config")
        return Link
    from cordstream.daemon.cluster.member import Replica
    from cordstream.daemon.cluster.worker import Worker
    from cordstream.transports.kafka.clients import KafkaClients

    return partial(
        Replica if replica else Worker, clients=KafkaClients(config.kafka), reattach=reattach
    )


class Service:
    def __init__(self, folder: Path, config: Config, make_link: LinkFactory) -> None:
        self._folder, self._config = folder.absolute(), config
        self.stopping = threading.Event()
        self._metrics, self._checkpoints = Metrics(), Checkpoints(self._folder)
        executor = ThreadPoolExecutor(1, "refine")
        self._open = partial(
            Node, self._folder, config, make_link, Clock(), self._metrics, executor
        )
        self._warn = Throttled("the disk failed; retrying", per_minute=4)

    def run(self, on_ready: Callable[[str, Desk], object] | None = None) -> None:
        """Until a signal, or `stopping` is set. `on_ready` gets a thread, and the URL."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stopping.set())
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # a refinement leaves the other cores alone
        sys.setswitchinterval(0.001)  # so that a refinement never holds the loop up for long
        on_first_compile(lambda: log.info("compiling kernels, which takes some seconds"))
        with ExitStack() as stack:
            require_schema(self._folder, self._config)
            web = Supervisor(self._folder, self._config)
            stack.enter_context(locked(self._folder))
            web.claim_port()
            desk = Desk(self._folder, self._open(), self._metrics)
            stack.callback(desk.close_node)
            stack.enter_context(closing(Switchboard(self._folder, desk.answer)))
            stack.enter_context(closing(web))
            self._thread(web.keep_running, self._metrics.faults.labels("http").inc)
            if sys.platform == "linux":  # where this lowers only this thread and those it starts
                os.nice(10)  # lookups come first; the supervisor's children keep their priority
            self._thread(desk.sample_until, self.stopping.wait)
            self._thread(self._checkpoints.copy_until, self.stopping.wait)
            self._thread(self._announce, web, desk, on_ready)
            while not self.stopping.is_set():
                web.raise_if_failed()
                self._turn(desk)
            log.info("stopping")
            if not desk.trouble:
                desk.node.housekeeper.finish()

    def _thread(self, target: Callable[..., object], *arguments: object) -> None:
        threading.Thread(target=target, args=arguments, daemon=True).start()

    def _announce(
        self, web: Supervisor, desk: Desk, on_ready: Callable[[str, Desk], object] | None
    ) -> None:
        web.listening.wait()
        log.info("listening", url=web.url, state=str(self._folder))
        if on_ready:
            on_ready(web.url, desk)

    def _turn(self, desk: Desk) -> None:
        try:
            if desk.trouble:
                desk.node, desk.trouble = self._open(), None
                log.info("the disk works again")
            wait_s = desk.node.step()
            self._checkpoints.writer_paused.set()
            self._take_orders(desk, wait_s)
        except DiskError as error:
            # Memory may be ahead of the disk, so start again from what was committed.
            self._warn(cause=str(error), remedy="free some space; lookups go on meanwhile")
            self._metrics.faults.labels("disk").inc()
            desk.close_node()
            desk.trouble = str(error)
            self.stopping.wait(_DISK_RETRY_S)

    def _take_orders(self, desk: Desk, wait_s: float) -> None:
        with suppress(queue.Empty):
            while True:
                make_job, result = desk.orders.get(timeout=wait_s)
                if result.set_running_or_notify_cancel():
                    desk.node.spawn(make_job(desk.node), result)
                wait_s = 0
