"""Real Redis servers, and mirrors that write to them."""

import json
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import redis

from tests.support.daemons import COMMAND, until
from tests.support.programs import program, succeed
from tools.broker.broker import free_port


class Server:
    """It saves no data, so it is empty after each start."""

    def __init__(self, folder, *options, **client_options):
        self.folder, self.port, self.options = folder, free_port(), options
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2, retry=None, **client_options)
        folder.mkdir()

    def start(self):
        options = ["--bind", "127.0.0.1", "--save", "", "--logfile", "log", "--port", self.port]
        command = [program("redis-server", "valkey-server"), *options, *self.options]
        self.process = subprocess.Popen(
            [str(part).format(port=self.port) for part in command], cwd=self.folder
        )
        until(self.answers)
        return self

    def answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def cluster(folder):
    """Three nodes."""
    with ExitStack() as stack:
        servers = []
        for n in range(3):
            options = ["--cluster-enabled", "yes", "--cluster-port", free_port()]
            servers.append(Server(folder / f"redis-{n}", *options).start())
            stack.callback(servers[-1].kill)
        addresses = [f"127.0.0.1:{server.port}" for server in servers]
        succeed("redis-cli", "--cluster", "create", *addresses, "--cluster-yes")
        yield servers


def contents(servers, prefix="cordstream:"):
    """Each user's membership; None while a node cannot say."""
    found = {}
    with suppress(redis.RedisError):
        for server in servers:
            keys, pipeline = server.client.keys(f"{prefix}*"), server.client.pipeline(False)
            [pipeline.get(key) for key in keys]
            pairs = zip(keys, pipeline.execute(), strict=True)
            found |= {
                key.decode().removeprefix(prefix): json.loads(one) for key, one in pairs if one
            }
        return found


class Mirror:
    def __init__(self, config, url):
        self.address = f"127.0.0.1:{free_port()}"
        command = [*COMMAND, "mirror", url, "--config", config, "--listen", self.address]
        self.process = subprocess.Popen(command)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
