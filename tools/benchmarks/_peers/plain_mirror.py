"""A plain consumer that writes each poll to a Redis cluster in one pipeline: CONFIG URL."""

import json
import sys
import tomllib
from pathlib import Path

import msgpack
from confluent_kafka import Consumer
from redis.cluster import RedisCluster

kafka = tomllib.loads(Path(sys.argv[1]).read_text())["kafka"]
store = RedisCluster.from_url(sys.argv[2], protocol=2)
consumer = Consumer(
    {
        "bootstrap.servers": kafka["bootstrap"],
        "group.id": "plain",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 5,
    }
)
consumer.subscribe([kafka["memberships"]])
while True:
    if messages := consumer.consume(10_000, 0.1):
        pipeline = store.pipeline()
        for message in messages:
            key, value = b"cordstream:" + message.key(), message.value()
            pipeline.set(key, json.dumps(msgpack.unpackb(value))) if value else pipeline.delete(key)
        pipeline.execute()
        consumer.commit()
