"""All of MSNBC through a real broker, in file order and sorted by profile, with a restart."""

import gzip
import json
import os
from contextlib import ExitStack

import numpy as np

from tests.support.daemons import Daemon, until
from tests.support.data import MSNBC, cost, msnbc, public_file
from tests.support.kafka import Topics, assert_guarantee
from tools.trials import workshop


def run(folder, address, file, client, workers):
    topics, levels = Topics(address, client), msnbc()
    names = public_topics()
    sections = {
        "schema": {"levels": ["no", "little", "medium", "high", "absolute"], "topics": names},
        "model": {"segments": 12, "refine_every": "1s"},
        "kafka": topics.section,
    }
    with ExitStack() as stack:
        daemons = [
            stack.enter_context(Daemon(folder / f"{topics.profiles}-{n}", **sections))
            for n in range(workers)
        ]
        reader = daemons[0]
        reader.run("produce", file)
        for daemon in daemons:
            daemon.start()
        until(lambda: reader.client.status()["model"] > 0, 300)
        reader.stop()
        reader.start()
        if workers > 1:
            reader = stack.enter_context(
                Daemon(folder / f"{topics.profiles}-replica", "serve", **sections)
            ).start()
        reader.client.refine()
        reader.run("admin", "pin")
        statuses = [daemon.settled(600) for daemon in daemons * 2][workers:]
        reader.settled()
        assert (
            sum(s["users"] for s in statuses)
            == sum(s["summary"]["users"] for s in statuses)
            == len(levels)
        )
        users = [str(n + 1) for n in range(len(levels))]
        published = assert_guarantee(topics, reader.client, users)
        firsts = np.array([published[user]["segments"][0]["id"] for user in users])
        return f"{len(published):,} | {statuses[0]['model']} | {cost(levels, firsts):.4f}"


def public_topics():
    return gzip.decompress(public_file(MSNBC).read_bytes()).decode().splitlines()[2].split()


def main():
    os.environ["CORDSTREAM_EVENTS__MAX_VIEWS"] = "0"  # the plain table of levels
    with workshop() as (folder, broker):
        order = np.lexsort(msnbc().T[::-1])
        rows = zip(order.tolist(), msnbc()[order].tolist(), strict=True)
        (ordered := folder / "sorted.jsonl").write_text(
            "".join(json.dumps({"user": str(n + 1), "levels": row}) + "\n" for n, row in rows)
        )
        print(
            "| Order | Client | Workers | Users that agree | Models | Cost |\n" + "|---" * 6 + "|"
        )
        for name, client, workers in [
            ("file", "librdkafka", 1),
            ("sorted", "librdkafka", 1),
            ("file", "librdkafka", 3),
            ("sorted", "kafka-python", 1),
        ]:
            file = ordered if name == "sorted" else public_file(MSNBC)
            result = run(folder, broker.address, file, client, workers)
            print(f"| {name} | {client} | {workers} | {result} |", flush=True)


if __name__ == "__main__":
    main()
