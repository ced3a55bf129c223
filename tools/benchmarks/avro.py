"""The same page views through Kafka and one worker, in JSON and in Avro."""

import io
import json
from contextlib import closing

import fastavro
import numpy as np

from cordstream.config.sections import RegistrySettings
from cordstream.transports.registry import Registry
from tests.support.daemons import Daemon
from tests.support.kafka import Topics
from tools.benchmarks._harness import rate, table
from tools.benchmarks._workloads import schema_for
from tools.benchmarks.clicks import VIEWS, random_views, timed
from tools.broker.registry import SchemaRegistry
from tools.trials import workshop


def record(name, **kinds):
    fields = [{"name": field, "type": kind} for field, kind in kinds.items()]
    return {"type": "record", "name": name, "fields": fields}


SCHEMA = record(
    "Page",
    **dict.fromkeys(("type", "messageId", "anonymousId"), "string"),
    userId=["null", "string"],
    timestamp={"type": "long", "logicalType": "timestamp-millis"},
    context=record(
        "Context",
        consent=record("Consent", categoryPreferences={"type": "map", "values": "boolean"}),
    ),
    properties=record("Properties", url="string"),
)


def in_avro(lines, url):
    frame = Registry(RegistrySettings(url=url)).frame_for("views-value", SCHEMA)
    schema = fastavro.parse_schema(SCHEMA)
    for line in lines:
        fastavro.schemaless_writer(stream := io.BytesIO(), schema, json.loads(line))
        yield frame + stream.getvalue()


def run():
    with workshop() as (folder, broker), closing(SchemaRegistry(folder)) as registry:
        lines, source = random_views(), Topics(broker.address)
        for name, values in (("json", lines), ("avro", list(in_avro(lines, registry.url)))):
            source.create(name)
            for start in range(0, VIEWS, 50_000):
                source.produce(name, *((None, value) for value in values[start : start + 50_000]))

        def seconds(name):
            topics = Topics(broker.address, events=name)
            sections = {"schema": schema_for(np.empty((0, 17))), "events": {"preset": "segment"}}
            sections |= {"schema_registry": {"url": registry.url}} if name == "avro" else {}
            daemon = Daemon(folder / topics.section["group"], kafka=topics.section, **sections)
            taken = timed(daemon, {})
            assert not [*topics.read(f"{topics.memberships}.dead-letters")]
            return taken

        plain, avro = np.min([[seconds("json"), seconds("avro")] for _ in range(2)], axis=0)
        row = [rate(VIEWS, plain), rate(VIEWS, avro), f"{plain / avro:.0%}"]
        table(["Page views a second in JSON", "In Avro", "Share"], [row])
