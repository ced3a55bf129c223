"""Run a single-node Apache Kafka, in KRaft mode, from its Maven jars. Needs Java and Maven."""

import argparse
import base64
import fcntl
import filecmp
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
OLDEST, NEWEST = "3.6.2", "4.4.0"  # of the versions that cordstream supports


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def missing_tools() -> list[str]:
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def fetch_jars(version: str, pom: Path = HERE / "pom.xml") -> Path:
    jars = HERE / "jars" / f"{pom.parent.name}-{version}"
    fetched = jars / "pom.xml"
    with pom.open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # several test processes may want the jars at once
        if not (fetched.exists() and filecmp.cmp(pom, fetched, shallow=False)):
            print(f"Fetching the jars of Kafka {version} with Maven", file=sys.stderr)
            shutil.rmtree(jars, ignore_errors=True)
            goal = [
                "dependency:copy-dependencies",
                f"-DoutputDirectory={jars}",
                f"-Dkafka.version={version}",
            ]
            subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], check=True, stdout=sys.stderr)
            shutil.copy(pom, fetched)
    return jars


class Broker:
    """Can be stopped and started again on the same data. `scram` is a user and a password."""

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        extra: Mapping[str, object] | None = None,
        listeners: Mapping[str, int] | None = None,
        scram: tuple[str, str] | None = None,
        version: str = NEWEST,
        java_options: Sequence[str] = (),
    ) -> None:
        self._jars, self._java_options = fetch_jars(version), java_options
        self.folder, self.port, controller = folder, port or free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        advertised = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{advertised},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,"
            + ",".join(f"{name}:{name}" for name in ports),
            "log.dirs": folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 64 * 2**20,
            **(extra or {}),
        }
        self._properties = folder / "server.properties"
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        users = (
            ["--add-scram", "SCRAM-SHA-256=[name={},password={}]".format(*scram)] if scram else []
        )
        format = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(self._properties)]
        subprocess.run(self._java(*format, *users), check=True, stdout=subprocess.DEVNULL)

    def _java(self, *arguments: str) -> list[str]:
        logging = ["-Dlog4j2.level=INFO", "-Dorg.apache.logging.log4j.level=INFO"]
        return [
            "java",
            "-Xmx1g",
            "-XX:+UseSerialGC",
            *self._java_options,
            *logging,
            "-cp",
            f"{self._jars}/*",
            *arguments,
        ]

    def start(self) -> None:
        log = self.folder / "broker.log"
        with log.open("w") as output:
            command = self._java("kafka.Kafka", str(self._properties))
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while "Kafka Server started" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/kafka", description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if absent := missing_tools():
        sys.exit(f"tools/kafka needs Java 25 and Maven 3.10; not found: {', '.join(absent)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder:
        broker = Broker(Path(folder), port)
        try:
            broker.start()
            print(f"Kafka is ready on {broker.address}", flush=True)
            sys.exit(broker.process.wait())
        except KeyboardInterrupt:
            pass
        except RuntimeError as error:
            sys.exit(str(error))
        finally:
            broker.kill()


if __name__ == "__main__":
    main()
