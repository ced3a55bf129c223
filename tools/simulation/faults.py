"""Where faults strike: before and after every SQL statement and every Kafka call."""

import random
import sqlite3
from collections import Counter

from cordstream.transports.kafka.interface import KafkaError


class Crash(BaseException):
    """The process dies here. Nothing that it does afterwards has any effect."""


class Faults:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self.struck: Counter[str] = Counter()
        self.armed = self.dead = False
        self._target, self._countdown = "", 0

    def aim(self) -> None:
        self._target = self._rng.choice(POINTS)
        self._countdown = self._rng.randrange(30 if self._target == "sql" else 3)

    def point(self, name: str) -> None:
        if self.dead:
            raise Crash
        if not self.armed or name != self._target:
            return
        self._countdown -= 1
        if self._countdown >= 0:
            return
        self._target, self.dead = "", self._rng.random() < 0.5
        self.struck[f"{'crash' if self.dead else 'error'} at {name}"] += 1
        if self.dead:
            raise Crash
        if name.startswith("kafka"):
            raise KafkaError("simulated")
        error = sqlite3.OperationalError("database or disk is full")
        error.sqlite_errorcode = sqlite3.SQLITE_FULL
        raise error

    def connection_class(self) -> type[sqlite3.Connection]:
        point = self.point

        class Connection(sqlite3.Connection):
            def execute(self, sql, parameters=()):
                commits = sql == "COMMIT" and self.total_changes != getattr(self, "changes", 0)
                point("sql before commit" if commits else "sql")
                cursor = super().execute(sql, parameters)
                if commits:
                    self.changes = self.total_changes
                    point("sql after commit")
                return cursor

            def executemany(self, sql, parameters):
                point(
                    "sql journal" if "journal" in sql else "sql fold" if "pages" in sql else "sql"
                )
                return super().executemany(sql, parameters)

        return Connection


POINTS = (
    *("kafka poll", "kafka begin", "kafka send", "kafka before commit", "kafka after commit"),
    *("sql", "sql journal", "sql fold", "sql before commit", "sql after commit"),
)
