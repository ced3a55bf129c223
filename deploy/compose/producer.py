"""Send the demo's drifting readers to Kafka, as a site's own profile service would."""

import time

from cordstream import ProfileProducer
from cordstream.config import load_config
from cordstream.daemon.demo import SCHEMA, TICK_S, profiles


def now_ms() -> int:
    return time.time_ns() // 10**6


with ProfileProducer(load_config(), SCHEMA) as producer:
    for batch in profiles(iter(now_ms, None)):
        producer.send_batch(batch)
        producer.flush()
        time.sleep(TICK_S)
