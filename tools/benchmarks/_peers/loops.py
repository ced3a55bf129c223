"""Kafka-to-Kafka peers, each a process: loops.py NAME BOOTSTRAP INPUT OUTPUT GROUP FOLDER.

The clustering peers start from fitted centres and never update them, which only helps them.
"""

import sqlite3
import sys

import msgpack
import numpy as np

BATCH, LOGGED = 50_000, 6500
RECORDS = np.pad(
    np.random.default_rng(0).integers(0, 256, (LOGGED, 20), np.uint8), [(0, 0), (0, 47)]
).tobytes()
VALUE = msgpack.packb(
    {"model": 1, "segments": [{"id": 3, "weight": 0.81}, {"id": 9, "weight": 0.19}], "core": True}
)


def confluent(bootstrap, source, group, **producer_options):
    from confluent_kafka import Consumer, Producer

    common = {"bootstrap.servers": bootstrap}
    consumer = Consumer(
        common
        | {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
        | {"fetch.queue.backoff.ms": 5, "queued.min.messages": 200_000}
    )
    consumer.subscribe([source])
    tuning = {"linger.ms": 20, "compression.type": "lz4", "queue.buffering.max.messages": 0}
    return consumer, Producer(common | tuning | {"enable.idempotence": True} | producer_options)


def bare(bootstrap, source, target, group, _folder, changelog=False):
    consumer, producer = confluent(bootstrap, source, group, **{"transactional.id": group})
    producer.init_transactions()
    while True:
        if messages := consumer.consume(BATCH, 0.1):
            producer.begin_transaction()
            for message in messages:
                key = message.key()
                producer.produce(target, key + VALUE, key)
            for start in range(0, len(messages) if changelog else 0, LOGGED):
                # As many bytes as our records and ids, and about as compressible.
                keys = list(map(type(message).key, messages[start : start + LOGGED]))
                entry = b"".join(keys) + RECORDS[: 67 * len(keys)]
                producer.produce(f"{target}.changelog", entry, b"%d" % start)
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            producer.commit_transaction()


def bare_logged(*arguments):
    bare(*arguments, changelog=True)


def bare_pure(bootstrap, source, target, group, _folder):
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    common = {"bootstrap_servers": bootstrap, "metrics_enabled": False}
    consumer = KafkaConsumer(
        source,
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        **common,
    )
    producer = KafkaProducer(
        transactional_id=group,
        batch_size=2**19,
        linger_ms=1000,
        compression_type="lz4",
        retry_backoff_ms=10,
        **common,
    )
    producer.init_transactions()
    while True:
        if polled := consumer.poll(1000, 10_000):
            producer.begin_transaction()
            for records in polled.values():
                for record in records:
                    producer.send(target, record.key + VALUE, record.key)
            offsets = {
                at: OffsetAndMetadata(records[-1].offset + 1, "", -1)
                for at, records in polled.items()
            }
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
            producer.flush()
            producer.commit_transaction()


def script(bootstrap, source, target, group, folder):
    from sklearn.cluster import MiniBatchKMeans

    centres = np.load(f"{folder}/centres.npy")
    model = MiniBatchKMeans(len(centres), init=centres, n_init=1).partial_fit(centres)
    database = sqlite3.connect(f"{folder}/{group}.db")
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -262144;"
        "PRAGMA wal_autocheckpoint = 20000;"
        "CREATE TABLE users (id BLOB PRIMARY KEY, ts INTEGER, levels BLOB) WITHOUT ROWID"
    )
    upsert = (
        "INSERT INTO users VALUES (?, ?, ?)"
        " ON CONFLICT DO UPDATE SET ts = ?2, levels = ?3 WHERE ts <= ?2"
    )
    (consumer, producer), pack = confluent(bootstrap, source, group), msgpack.Packer().pack
    while True:
        if not (messages := consumer.consume(BATCH, 0.1)):
            continue
        keys, profiles = [m.key() for m in messages], [msgpack.unpackb(m.value()) for m in messages]
        blobs = [bytes(profile["levels"]) for profile in profiles]
        levels = np.frombuffer(b"".join(blobs), np.uint8).reshape(len(blobs), -1)
        distances = model.transform(levels.astype(np.float32))
        two = np.argpartition(distances, 1)[:, :2]
        near, far = np.take_along_axis(distances, two, 1).T ** 2
        for key, profile, (a, b), w in zip(
            keys, profiles, two.tolist(), (far / (near + far)).tolist(), strict=True
        ):
            segments = [{"id": a, "weight": w}, {"id": b, "weight": 1 - w}]
            producer.produce(
                target,
                pack({"user": profile["user"], "model": 1, "segments": segments, "core": True}),
                key,
            )
        with database:  # in key order, which is much kinder to the B-tree
            rows = zip(keys, (profile["ts"] for profile in profiles), blobs, strict=True)
            database.executemany(upsert, sorted(rows))
        producer.flush()
        consumer.commit(asynchronous=False)


def quix(bootstrap, source, target, group, folder):
    from quixstreams import Application
    from river.cluster import STREAMKMeans

    model = STREAMKMeans(chunk_size=1000, n_clusters=12, seed=0)

    def label(value, state):
        profile = msgpack.unpackb(value)
        if profile["ts"] >= state.get("profile", [0])[0]:
            state.set("profile", [profile["ts"], profile["levels"]])
        features = dict(enumerate(profile["levels"]))
        model.learn_one(features)
        segments = [{"id": model.predict_one(features), "weight": 1.0}]
        return msgpack.packb({"user": profile["user"], "model": 1, "segments": segments})

    app = Application(
        bootstrap,
        consumer_group=group,
        auto_offset_reset="earliest",
        state_dir=f"{folder}/{group}",
        commit_interval=1,
        loglevel="ERROR",
        producer_extra_config={"linger.ms": 20, "compression.type": "lz4"},
    )
    stream = app.dataframe(app.topic(source, value_deserializer="bytes"))
    stream.apply(label, stateful=True).to_topic(app.topic(target, value_serializer="bytes"))
    app.run()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
