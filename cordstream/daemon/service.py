"""The daemon as a process: its lock, its loop, its HTTP children and its signals."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from cordstream.clock import Clock
from cordstream.commands.channel import CommandServer
from cordstream.compiled import on_first_compile
from cordstream.config import Config
from cordstream.logs import Throttled, log
from cordstream.metrics import Metrics
from cordstream.node.frontend import Frontend
from cordstream.node.handlers import dispatch
from cordstream.node.monitor import Monitor
from cordstream.node.node import Node
from cordstream.node.opening import require_schema
from cordstream.node.role import RoleFactory
from cordstream.node.standalone import Standalone
from cordstream.schema.errors import InputError
from cordstream.store.database import DiskError, exists, explained, locked
from cordstream.store.wal import WalCopier
from cordstream.web.supervisor import Supervisor

_DISK_RETRY_S = 2

OnReady = Callable[[str, Frontend], object]


def role_factory(config: Config, replica: bool = False, reattach: bool = False) -> RoleFactory:
    if config.kafka is None:
        if replica or reattach:
            raise InputError("this needs a [kafka] section in the config")
        return Standalone
    from cordstream.cluster.replica import Replica
    from cordstream.cluster.worker import Worker
    from cordstream.transports.kafka.clients import KafkaClients

    clients = KafkaClients(config.kafka)
    if replica:
        return partial(Replica, clients=clients)
    return partial(Worker, clients=clients, reattach=reattach)


class Service:
    def __init__(self, folder: Path, config: Config, make_role: RoleFactory) -> None:
        self._folder, self._config = folder.absolute(), config
        self.stopping = threading.Event()
        self.listeners: list[Supervisor] = []  # the API's, and then any for pages
        self._monitor, self._wal_copier = Monitor(Clock(), Metrics()), WalCopier(self._folder)
        executor = ThreadPoolExecutor(2, "fit")  # a refinement, and a lookalike
        self._open_node = partial(Node, self._folder, config, make_role, self._monitor, executor)
        self._warn = Throttled("the disk failed; retrying", per_minute=4)

    def run(self, on_ready: OnReady | None = None) -> None:
        """Until a signal, or `stopping` is set. `on_ready` gets a thread, and the URL."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stopping.set())
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # a refinement leaves the other cores alone
        sys.setswitchinterval(0.001)  # so that a refinement never holds the loop up for long
        on_first_compile(lambda: log.info("compiling kernels, which takes some seconds"))
        with ExitStack() as stack:
            require_schema(self._folder, self._config)
            self.listeners = [Supervisor(self._folder, self._config)]
            if self._config.page.listen:
                self.listeners.append(Supervisor(self._folder, self._config, for_pages=True))
            stack.enter_context(locked(self._folder))
            for listener in self.listeners:
                listener.claim_port()
            frontend = Frontend(self._folder, self._config, self._monitor)
            commands = CommandServer(self._folder, partial(dispatch, frontend))
            stack.enter_context(closing(commands))
            if node := self._try_to_open(commands):
                stack.enter_context(closing(node))
            for listener in self.listeners:
                stack.enter_context(closing(listener))
            self._start_threads(commands, frontend, on_ready)
            while (node := node or self._reopen(commands)) is not None:
                if self._work_until_stopped(node, frontend):
                    break
                node = None
            log.info("stopping")

    def _start_threads(
        self, commands: CommandServer, frontend: Frontend, on_ready: OnReady | None
    ) -> None:
        def start(target: Callable[..., object], *arguments: object) -> None:
            threading.Thread(target=target, args=arguments, daemon=True).start()

        def announce() -> None:
            for listener in self.listeners:
                listener.listening.wait()
                log.info("listening", url=listener.url, state=str(self._folder))
            if on_ready:
                on_ready(self.listeners[0].url, frontend)

        for listener in self.listeners:
            start(
                listener.keep_running,
                commands.address,
                self._monitor.metrics.faults.labels("http").inc,
            )
        if sys.platform == "linux":  # where this lowers only this thread and those it starts
            os.nice(10)  # lookups come first; the supervisor's children keep their priority
        start(frontend.sample_until, self.stopping.wait)
        start(self._wal_copier.copy_until, self.stopping.wait)
        start(announce)

    def _work_until_stopped(self, node: Node, frontend: Frontend) -> bool:
        """False if the disk failed first. Memory may then be ahead of it, so the node is closed."""
        with closing(node):
            try:
                while not self.stopping.is_set():
                    self._check_listeners()
                    wait_s = node.step()
                    self._wal_copier.writer_paused.set()
                    for make_job, result in frontend.take_queued(wait_s):
                        node.jobs.start(make_job(node.controls), result)
            except DiskError as error:
                self._note_disk_fault(error)
                return False
            node.maintenance.finish()
        return True

    def _try_to_open(self, commands: CommandServer) -> Node | None:
        """None if the disk fails. A stored state answers lookups all the same."""
        try:
            with explained(self._folder):
                commands.advertise()
            return self._open_node()
        except DiskError as error:
            if not exists(self._folder):
                raise
            self._note_disk_fault(error)
            return None

    def _reopen(self, commands: CommandServer) -> Node | None:
        """Start again from what was committed, once the disk allows. None if stopped before."""
        while not self.stopping.wait(_DISK_RETRY_S):
            self._check_listeners()
            if node := self._try_to_open(commands):
                log.info("the disk works again")
                return node
        return None

    def _check_listeners(self) -> None:
        for listener in self.listeners:
            listener.raise_if_failed()

    def _note_disk_fault(self, error: DiskError) -> None:
        self._warn(cause=str(error), remedy="free some space; lookups go on meanwhile")
        self._monitor.metrics.faults.labels("disk").inc()
        self._monitor.publish(self._monitor.report._replace(disk_fault=str(error)))
