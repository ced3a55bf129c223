"""Page views and profiles from Kafka to Kafka, beside an exactly-once Kafka Streams job."""

import subprocess
import time
from contextlib import ExitStack, closing

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from tests.support.daemons import Daemon
from tests.support.data import msnbc
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import PEERS, Feed, half_updates, seeded_daemon, send_views
from tools.benchmarks.pipeline import consumption
from tools.broker.broker import NEWEST, fetch_jars
from tools.trials import workshop

MESSAGES, READERS, AT_ONCE = 3_000_000, 1_000_000, 5000
AT_REST_S = 10  # a daemon gives its free pages back meanwhile
SEGMENT = {"preset": "segment"}
NATIVE = ["--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow"]


def at_random():
    return np.random.default_rng(0).integers(0, READERS, MESSAGES)


def in_visits():
    """Each reader has three views, while a few thousand others are reading too."""
    numbers = np.arange(READERS).repeat(MESSAGES // READERS)
    return numbers[np.argsort(numbers + np.random.default_rng(0).uniform(0, AT_ONCE, MESSAGES))]


def views_topic(address, numbers):
    (source := Topics(address)).create(events := f"{source.profiles}-events")
    send_views(source, events, numbers)
    return events


def profiles_topic(address):
    (source := Topics(address)).create_input()
    Feed(source, msnbc()).send(half_updates(0, MESSAGES))
    return source.profiles


def ours(folder, address, source, size, total=MESSAGES):
    """So many workers start together, and the clock runs until all have folded their journals."""
    is_profiles = source.endswith("profiles")
    topics = Topics(address, **{"profiles" if is_profiles else "events": source})
    group, sections = topics.section["group"], {} if is_profiles else {"events": SEGMENT}
    with ExitStack() as stack:
        workers = [stack.enter_context(seeded_daemon(folder / group, topics, msnbc(), **sections))]
        shared = {name: keys for name, keys in workers[0].sections.items() if name != "http"}
        for n in range(1, size):
            workers.append(stack.enter_context(Daemon(folder / f"{group}-{n}", **shared)))
        pids = [worker.start(wait=None).process.pid for worker in workers]
        found = consumption(
            address, group, total, *pids, most_s=200, finish=lambda: settle(workers)
        )
        users = sum(settle(workers))
        time.sleep(AT_REST_S)
        return *found, sum(worker.client.status()["state_bytes"] for worker in workers) / users


def settle(workers):
    return [worker.settled()["users"] for worker in workers]


def peer(folder, address, source, threads):
    topics, jars = Topics(address), fetch_jars(NEWEST, PEERS / "streams" / "pom.xml")
    with closing(topics.admin()) as admin:
        admin.create(topics.memberships, 4, {"cleanup.policy": "compact"})
    java = ["java", "-Xmx1g", "-XX:+UseParallelGC", *NATIVE, "-cp", f"{jars}/*"]
    group = topics.section["group"]
    arguments = address, group, source, topics.memberships, folder
    program = PEERS / "streams" / "Segments.java"
    with subprocess.Popen([*java, program, *arguments, str(threads)]) as process:
        try:
            return consumption(address, group, MESSAGES, process.pid, most_s=200)
        finally:
            process.kill()


def rows(folder, address):
    model = MiniBatchKMeans(12, random_state=0).fit(msnbc()[:50_000].astype(np.float32))
    np.savetxt(folder / "centres.txt", model.cluster_centers_)
    warming = np.arange(300_000) % 100_000  # it compiles our kernels, and the broker's code
    ours(folder, address, views_topic(address, warming), 2, len(warming))
    for job, fill in (
        ("Page views at random", lambda: views_topic(address, at_random())),
        ("Page views in visits", lambda: views_topic(address, in_visits())),
        ("MSNBC profiles", lambda: profiles_topic(address)),
    ):
        source = fill()
        mine = [ours(folder, address, source, size) for size in (1, 2)]
        theirs = [peer(folder, address, source, threads) for threads in (1, 2)]
        yield (
            job,
            *(rate(run[0], 1) for run in mine + theirs),
            f"{max(mine)[0] / max(theirs)[0]:.2f}x",
            " / ".join(f"{run[1] / 2**20:.0f}" for run in (*mine, max(theirs))),
            f"{mine[0][2]:.0f} B",
        )


def run():
    header = [
        "Job",
        "1 worker",
        "2 workers",
        "Kafka Streams, 1 thread",
        "2 threads",
        "Best to best",
    ]
    with workshop() as (folder, broker):
        table([*header, "MiB: 1, 2, theirs", "Disk a user"], rows(folder, broker.address))
