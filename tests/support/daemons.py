"""Real cordstream processes, for tests, fault runs and benchmarks."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import urllib3

from cordstream import Client
from cordstream.schema.errors import RequestError
from tests.support.data import LEVELS
from tools.broker.broker import free_port

COMMAND = [sys.executable, "-m", "cordstream"]


def cordstream(*arguments, check=0, **options):
    """Run a command, and check its exit status."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == check, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def until(condition, timeout=60, every=0.05):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {condition}"
        time.sleep(every)
    return value


def toml(sections):
    def spell(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {spell(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(spell, value)) + "]"
        return json.dumps(value, ensure_ascii=False)

    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {spell(value)}\n" for key, value in keys.items())
        for name, keys in sections.items()
    )


def schema_section(topics):
    return {"levels": LEVELS, "topics": [f"t{t}" for t in range(topics)]}


def profiles(levels, prefix="u", start=0, **fields):
    return [
        {
            "user": f"{prefix}{n}",
            "levels": [None if rank == 255 else rank for rank in row],
            **fields,
        }
        for n, row in enumerate(levels.tolist(), start)
    ]


class Daemon:
    """`cordstream run` or `serve` in `folder`. Keyword arguments are sections of its config."""

    def __init__(self, folder, command="run", token=None, **sections):
        self.folder, self.command, self.port = Path(folder), command, free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state, self.config = self.folder / "state", self.folder / "cordstream.toml"
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = Client(self.url, token, timeout=30)
        self._http = urllib3.PoolManager(retries=False, timeout=120, maxsize=64)
        self.sections, self.process = {}, None
        self.env = {}  # for each of its processes
        self.configure(http={"listen": f"127.0.0.1:{self.port}"}, model={"refine_every": "1h"})
        self.configure(**sections)

    def configure(self, **sections):
        for name, keys in sections.items():
            self.sections[name] = self.sections.get(name, {}) | keys
        self.config.write_text(toml(self.sections))

    @property
    def options(self):
        return ["--config", str(self.config), "--state", str(self.state)]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self, *arguments, wait="/readyz", prefix=(), env=None):
        with (self.folder / "log").open("a") as log:
            command = [*prefix, *COMMAND, self.command, *self.options, *arguments]
            # As for a service, whose share of the processor does not depend on its clients'.
            self.process = subprocess.Popen(
                command, stderr=log, env=os.environ | self.env | (env or {}), start_new_session=True
            )
        if wait:
            until(lambda: self.answers(wait), timeout=120)
        return self

    def answers(self, path):
        assert self.process.poll() is None, self.log
        try:
            return self.request("GET", path).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def request(self, method, path, **options):
        return self._http.request(method, self.url + path, **options)

    def run(self, *arguments, **options):
        """Another command, on this daemon's config and state."""
        return cordstream(*arguments, *self.options, env=os.environ | self.env, **options)

    def settled(self, timeout=120):
        """Wait for a backlog of 0, and return the status."""

        def status():
            assert self.process.poll() is None, self.log
            try:
                return (found := self.client.status())["backlog"] == 0 and found
            except RequestError:
                return None

        return until(status, timeout)

    def metric(self, series):
        lines = self.request("GET", "/metrics").data.decode().splitlines()
        [value] = [line.split()[-1] for line in lines if line.startswith(f"cordstream_{series} ")]
        return float(value)

    def exit_message(self, status=1):
        assert self.process.wait(90) == status, self.log
        assert "Traceback" not in self.log, self.log
        return self.log.splitlines()[-1]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
