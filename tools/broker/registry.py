"""Run Apicurio's schema registry, in memory, from Maven. It has Confluent's API."""

import fcntl
import subprocess
import tarfile
import time
from pathlib import Path

from tools.broker.broker import HERE, free_port

VERSION = "2.3.1.Final"


def fetch_jar() -> Path:
    folder = HERE / "jars" / f"registry-{VERSION}"
    jar, fetched = folder / f"apicurio-registry-app-{VERSION}-runner.jar", folder / "fetched"
    with Path(__file__).open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not fetched.exists():
            artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
            goal = ["dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
            subprocess.run(["mvn", "-q", "-B", *goal], check=True, cwd=HERE.parent)
            with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
                archive.extractall(folder, filter="data")
            fetched.touch()
    return jar


class SchemaRegistry:
    def __init__(self, folder: Path) -> None:
        self.port, log = free_port(), folder / "registry.log"
        self.url = f"http://127.0.0.1:{self.port}/apis/ccompat/v6"
        options = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self.port}"]
        java = ["java", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        with log.open("w") as output:
            command = [*java, *options, "-jar", str(fetch_jar())]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder)
        deadline = time.monotonic() + 120
        while "Listening on" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise RuntimeError(f"The registry did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.1)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
