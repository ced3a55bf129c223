"""Profile messages, one JSON object a line."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from cordstream.profiles.edges import DEFAULT_LEVELS
from cordstream.profiles.inference import Guess, guess_columns
from cordstream.profiles.words import fold, number
from cordstream.schema.batch import ProfileBatch, Rejection
from cordstream.schema.errors import InputError, shorten
from cordstream.schema.limits import MAX_CELLS, MAX_TOPICS
from cordstream.schema.topics import Level
from cordstream.transports.files.limits import batch_rows
from cordstream.transports.files.source import Request, Source
from cordstream.wire.profiles import ProfileDecoder


class _Message(msgspec.Struct):
    levels: dict[str, Level | None] | list[Level | None]


class MessageSource(Source):
    reads_consent = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.schema = request.schema or self._infer_schema(self._guesses())

    def _guesses(self) -> dict[str, Guess]:
        tallies, messages = self._tallies()
        for name, tally in tallies.items():
            if tally.total() < messages and (lowest := _unspoken_level(tally)):
                tally[lowest] += messages - tally.total()
                self.findings.remarks[name] = f"{lowest!r} stands for being left out of a message"
        guesses = guess_columns(tallies, keep_constant=True)
        for name, guess in guesses.items():
            if not guess.levels:
                raise InputError(f"cannot infer the scale of {shorten(name)}; set it in [schema]")
            if guess.levels[0] == DEFAULT_LEVELS[0]:
                self.findings.remarks.pop(name, None)
        return guesses

    def _tallies(self) -> tuple[dict[str, Counter[str]], int]:
        """Over the whole file: a rare topic is left out of nearly every message."""
        pairs: Counter[tuple[str | int, Level | None]] = Counter()
        messages, decode = 0, msgspec.json.Decoder(_Message).decode
        for lines, _ in self._request.file.lines():
            for line in lines:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    levels = decode(line).levels
                    pairs.update(
                        levels.items() if isinstance(levels, dict) else enumerate(levels, 1)
                    )
                    messages += 1
            if len(pairs) > MAX_CELLS + MAX_TOPICS:
                raise InputError("the messages hold more topics and levels than a schema can")
        tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (name, level), count in pairs.items():
            tally = tallies[name if isinstance(name, str) else f"topic_{name}"]
            tally["" if level is None else str(level)] += count
        return tallies, messages

    def _read(self) -> Iterator[ProfileBatch]:
        decoder = ProfileDecoder(self.schema, needs_consent=self._request.config.consent.required)
        size = batch_rows(len(self.schema))
        for lines, numbers in self._request.file.lines():
            for start in range(0, len(lines), size):
                batch, bad = decoder.decode_json_lines(
                    lines[start : start + size], self._request.now_ms
                )
                self._count(
                    len(batch), [Rejection(int(numbers[start + at]), why) for at, why in bad]
                )
                yield batch


def _unspoken_level(tally: Counter[str]) -> str | None:
    """A name for the lowest level, which a message gives by silence, unless one is in use."""
    spoken = set(map(fold, tally)) - {""}
    if spoken & {"no", "none", "never", "0", "0.0"}:
        return None
    numbers = [value for cell in spoken if (value := number(cell)) is not None]
    return f"{min(numbers) - 1:g}" if numbers else DEFAULT_LEVELS[0]
