"""Make a Feast repository on SQLite in the working folder, from memberships.csv."""

from pathlib import Path

import pandas as pd
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Float64, Int64

Path("feature_store.yaml").write_text(
    "project: peer\nprovider: local\nentity_key_serialization_version: 3\n"
    "registry: {path: registry.db, cache_ttl_seconds: 0}\n"
    "online_store: {type: sqlite, path: online.db}\n"
)
kinds = {"segment_1": Int64, "weight_1": Float64, "segment_2": Int64, "weight_2": Float64}
frame = pd.read_csv("memberships.csv")[["user", *kinds]].assign(ts=pd.Timestamp.now("UTC"))
frame.head().to_parquet("source.parquet")
user = Entity(name="user", join_keys=["user"], value_type=ValueType.STRING)
view = FeatureView(
    name="memberships",
    entities=[user],
    schema=[Field(name=name, dtype=kind) for name, kind in kinds.items()],
    source=FileSource(path="source.parquet", timestamp_field="ts"),
)
store = FeatureStore(".")
store.apply([user, view])
store.write_to_online_store("memberships", frame)
