"""The `.seq` format of the MSNBC data: topic names, then a line of topic codes for each user."""

from collections.abc import Iterator

import numpy as np

from cordstream.compiled import Array, kernel
from cordstream.profiles.edges import DEFAULT_LEVELS, LevelRule
from cordstream.profiles.users import numbered
from cordstream.profiles.words import Names, listed
from cordstream.schema.batch import ProfileBatch, Rejection
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema
from cordstream.transports.files.limits import batch_rows
from cordstream.transports.files.source import Request, Source

_LINE_FEED, _SPACE, _TAB, _PERCENT, _ZERO = b"\n \t%0"
_LEFT_OUT = -1


class SequenceSource(Source):
    """Lines that start with `%` are comments. The first other line names the topics."""

    counts_clicks = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        names, self._header_line = self._header()
        self.schema = request.schema or Schema.uniform(names, DEFAULT_LEVELS)
        self.numbered = True
        self._topic_of_code = np.full(len(names) + 1, _LEFT_OUT)
        known = Names(names)
        for topic, name in enumerate(self.schema.names):
            self._topic_of_code[names.index(known.require(name, "that topic")) + 1] = topic
        codes = np.flatnonzero(self._topic_of_code[1:] == _LEFT_OUT)
        if len(codes):
            self.notes.append(f"not in the schema: {listed(names[code] for code in codes)}")
        self._settings = request.events
        self._rule = LevelRule.of(self._settings, self.schema)

    def _header(self) -> tuple[list[str], int]:
        for block in self._request.file.blocks(chars=4096):
            for line, text in enumerate(block.data.decode().split("\n"), block.first_line):
                if (names := text.split()) and not names[0].startswith("%"):
                    if all(name.isdigit() for name in names):
                        raise InputError(f"line {line}: a line of topic names must come first")
                    return names, line
        raise InputError("no line names the topics")

    def _read(self) -> Iterator[ProfileBatch]:
        if self._settings.quantiles is not None:
            counts = np.concatenate([counts[~bad] for counts, _, bad in self._views()])
            self._rule = self._rule.at_quantiles(counts, self._settings.quantiles)
        reason = f"expected topic codes from 1 to {len(self._topic_of_code) - 1}"
        for counts, lines, bad in self._views():
            numbers = np.arange(1, len(lines) + 1) + self.accepted + self.rejected
            levels, scaled_from = self._rule.cut(counts)
            now_ms = self._request.now_ms
            batch = ProfileBatch.of(numbered(numbers), levels, now_ms, scaled_from=scaled_from)
            rejections = [Rejection(line, reason) for line in lines[bad].tolist()]
            self._count(len(lines) - len(rejections), rejections)
            yield batch[~bad] if rejections else batch

    def _views(self) -> Iterator[tuple[Array, Array, Array]]:
        """Counts [sequence, topic], each sequence's line, and whether it is unreadable."""
        most = batch_rows(len(self.schema))
        for block in self._request.file.blocks():
            data, line = block.data, block.first_line
            if line <= self._header_line:
                data = data.split(b"\n", self._header_line - line + 1)[-1]
                line = self._header_line + 1
            text = np.frombuffer(data, np.uint8)
            while len(text):
                counts = np.zeros((most, len(self.schema)), np.float32)
                lines, bad = np.empty(most, np.int64), np.zeros(most, bool)
                used, rows, line = _count_views(text, line, self._topic_of_code, counts, lines, bad)
                text = text[used:]
                yield counts[:rows], lines[:rows], bad[:rows]


@kernel
def _count_views(
    text: Array, line: int, topic_of_code: Array, counts: Array, lines: Array, bad: Array
) -> tuple[int, int, int]:
    """Fill `counts` or exhaust `text`. Returns the bytes used, the rows, and the next line."""
    at = row = 0
    while at < len(text) and row < len(counts):
        code, filled, comment, byte = -1, False, text[at] == _PERCENT, 0
        while byte != _LINE_FEED:
            byte = int(text[at])
            at += 1
            if comment:
                continue
            if 0 <= byte - _ZERO <= 9:
                code = min(10 * max(code, 0) + byte - _ZERO, len(topic_of_code))
            elif byte != _SPACE and byte != _LINE_FEED and byte != _TAB:
                bad[row] = filled = True
            elif code >= 0:
                if not 0 < code < len(topic_of_code):
                    bad[row] = True
                elif topic_of_code[code] != _LEFT_OUT:
                    counts[row, topic_of_code[code]] += 1
                code, filled = -1, True
        lines[row] = line
        row += filled
        line += 1
    return at, row, line
