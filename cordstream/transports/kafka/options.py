"""Settings that the config passes straight through to a client library."""

from collections.abc import Mapping
from typing import Any

from cordstream.schema.errors import InputError

# Spelled with underscores, and covering both libraries. The guarantee rests on each of them.
_OURS = frozenset(
    {
        *("acks", "request_required_acks", "enable_idempotence", "partitioner"),
        *("transactional_id", "group_id", "group_instance_id", "group_protocol"),
        *("enable_auto_commit", "auto_offset_reset", "isolation_level"),
        *("partition_assignment_strategy", "session_timeout_ms", "heartbeat_interval_ms"),
        *("allow_auto_create_topics", "enable_partition_eof", "delivery_report_only_error"),
    }
)


def passed_through(table: str, options: Mapping[str, Any]) -> dict[str, Any]:
    for key in options:
        if key.replace(".", "_") in _OURS:
            raise InputError(f"kafka.{table}: cordstream must set {key} itself")
    return dict(options)
