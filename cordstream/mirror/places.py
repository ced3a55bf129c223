"""How far each node of the store has followed each partition. The store itself keeps this.

A node that is emptied, or replaced by a copy that lags, loses its places together with its users.
So the places never claim more than the node holds, as a consumer group's offsets could.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

from cordstream.mirror.store import Command, Node, Store

# Moves each place that is as expected. Where one is not, our writes may have undone a later
# mirror's, so it is set back to ours unless it is earlier still. It then starts again there.
_MOVE = """
local right = 1
for i = 1, #ARGV, 3 do
    local found, expected = redis.call('HGET', KEYS[1], ARGV[i]), ARGV[i + 1]
    if found == expected then
        redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
    else
        right = 0
        if found and tonumber(found:match('%d+')) >= tonumber(expected:match('%d+')) then
            redis.call('HSET', KEYS[1], ARGV[i], expected)
        end
    end
end
return right
"""


class Place(NamedTuple):
    offset: int
    current_ms: int  # every tombstone from before this time has been applied
    topic_id: str
    claim: str  # new each time that a mirror takes the partition on

    def spell(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, text: bytes) -> Self:
        offset, current_ms, topic_id, claim = text.decode().split(" ")
        return cls(int(offset), int(current_ms), topic_id, claim)


class Places:
    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        self.held: dict[int, Place] = {}  # by partition; the same on every node

    def _key(self, node: Node) -> str:
        return f"{{{node.tag}}}mirror of {self._prefix}"

    def stored(self, node: Node) -> dict[int, Place]:
        pairs = node.call("HGETALL", self._key(node))
        return dict(zip(map(int, pairs[::2]), map(Place.parse, pairs[1::2]), strict=True))

    def forget(self, node: Node, partitions: list[int]) -> None:
        node.call("HDEL", self._key(node), *partitions)

    def claim(self, places: dict[int, Place]) -> None:
        pairs = [part for at, place in places.items() for part in (at, place.spell())]
        for node in self._store.nodes if places else ():
            node.call("HSET", self._key(node), *pairs)
        self.held = places

    def write(self, commands: list[list[Command]], after: Mapping[int, Place]) -> bool:
        """Run each node's commands, and then move the places. False if one was not as expected."""
        if any(commands):
            pairs = zip(self._moves(self.held), commands, strict=True)
            replies = self._store.run([[check, *own, check] for check, own in pairs])
            if not all(own[0] and own[-1] for own in replies):
                return False
        moved = all(own[0] for own in self._store.run([[move] for move in self._moves(after)]))
        self.held = dict(after)
        return moved

    def _moves(self, after: Mapping[int, Place]) -> list[Command]:
        triples = ((at, place.spell(), after[at].spell()) for at, place in self.held.items())
        arguments = [part for triple in triples for part in triple]
        return [("EVAL", _MOVE, 1, self._key(node), *arguments) for node in self._store.nodes]
