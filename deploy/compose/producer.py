"""Send the clicks of the demo's readers to Kafka, as a site's own tracker would."""

import json
import time

from kafka import KafkaProducer

from cordstream.config import load_config
from cordstream.daemon.demo import TICK_S, clicks


def now_ms() -> int:
    return time.time_ns() // 10**6


settings = load_config().kafka
assert settings, "the config has no [kafka]"
producer = KafkaProducer(bootstrap_servers=settings.bootstrap)
for body in clicks(iter(now_ms, None)):
    for event in json.loads(body):
        producer.send(settings.events, json.dumps(event).encode(), event["anonymous_id"].encode())
    producer.flush()
    time.sleep(TICK_S)
