"""Many byte strings in one buffer, so that ids and messages need no Python object each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.compiled.ops import copy_bytes


@dataclass(frozen=True, slots=True)
class Texts:
    """Text `i` is `data[starts[i] : starts[i] + sizes[i]]`. Selections share `data`.

    >>> Texts.from_strings(["u1", "007", "é"])[np.array([2, 1])].strings()
    ['é', '007']
    """

    data: Array  # uint8, read-only: a writable array would compile each kernel a second time
    starts: Array  # int64
    sizes: Array  # int64

    @classmethod
    def from_packed(cls, data: bytes | memoryview | Array, sizes: Array) -> Self:
        """Texts that lie end to end in `data`."""
        sizes = sizes.astype(np.int64)
        buffer = np.frombuffer(memoryview(data).toreadonly(), np.uint8)  # type: ignore[arg-type]
        return cls(buffer, np.cumsum(sizes) - sizes, sizes)

    @classmethod
    def from_bytes(cls, texts: Sequence[bytes]) -> Self:
        return cls.from_packed(b"".join(texts), np.fromiter(map(len, texts), np.int64, len(texts)))

    @classmethod
    def from_strings(cls, texts: Iterable[str]) -> Self:
        return cls.from_bytes(list(map(str.encode, texts)))

    @classmethod
    def concatenate(cls, parts: Sequence["Texts"]) -> Self:
        data = np.concatenate([part.data for part in parts])
        data.flags.writeable = False
        shifts = np.cumsum([0, *(len(part.data) for part in parts)])
        starts = [part.starts + shift for part, shift in zip(parts, shifts, strict=False)]
        return cls(data, np.concatenate(starts), np.concatenate([part.sizes for part in parts]))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, chosen: Array | slice) -> "Texts":
        return Texts(self.data, self.starts[chosen], self.sizes[chosen])

    def packed(self) -> Array:
        """The texts end to end."""
        packed = np.empty(self.sizes.sum(), np.uint8)
        _gather(self.data, self.starts, self.sizes, packed)
        return packed

    def tolist(self) -> list[bytes]:
        data, ends = self.packed().tobytes(), np.cumsum(self.sizes).tolist()
        return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def strings(self) -> list[str]:
        return list(map(bytes.decode, self.tolist()))


@kernel
def _gather(data: Array, starts: Array, sizes: Array, packed: Array) -> None:
    to = 0
    for i in range(len(sizes)):
        copy_bytes(packed, to, data, starts[i], sizes[i])
        to += sizes[i]
