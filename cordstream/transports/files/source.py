"""What every kind of file looks like from outside: a schema, batches and an account of the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from cordstream.compiled import Array
from cordstream.config import Config
from cordstream.profiles.inference import Guess
from cordstream.profiles.settings import CountingSettings, EventSettings
from cordstream.profiles.words import listed
from cordstream.schema.batch import ProfileBatch, Rejection
from cordstream.schema.errors import InputError, shorten
from cordstream.schema.topics import Schema
from cordstream.transports.files.limits import KEPT_REJECTIONS
from cordstream.transports.files.streams import Input

_ENOUGH_TO_JUDGE = 10_000  # rejections


@dataclass(frozen=True, slots=True)
class Request:
    """What the caller of `open_source` asked for."""

    file: Input
    config: Config
    now_ms: int
    schema: Schema | None
    keep: str | None
    stored_counting: CountingSettings | None
    more: tuple[str, ...] = ()  # the paths of further files

    @property
    def events(self) -> EventSettings:
        """What a config leaves unsaid about counting is as in the state."""
        stored = self.stored_counting or CountingSettings()
        return (
            self.config.events.inheriting(stored.max_views)
            if self.config.events
            else stored.as_events({})
        )


@dataclass(slots=True)
class Findings:
    """What was inferred, in the form in which `init` writes it down."""

    input: dict[str, Any] = field(default_factory=dict)
    events: dict[str, Any] | None = None
    remarks: dict[str, str] = field(default_factory=dict)  # by topic


class Source(ABC):
    """The profiles in a file. `notes` may grow while it is read, so print them afterwards."""

    schema: Schema
    unit = "rows"  # what `accepted` and `rejected` count
    keeps_labels = False
    counts_clicks = False
    has_events = False  # whether it is a `ClickSource`
    reads_consent = False

    def __init__(self, request: Request) -> None:
        self.name = request.file.name
        self.numbered = False  # ids are mere positions, which mean nothing outside this file
        self.notes: list[str] = []
        self.findings = Findings()
        self.accepted = 0
        self.rejected = 0
        self.rejections: list[Rejection] = []
        self.kept: list[Array] = []  # the `keep` column: an array of strings for each batch
        self.watch: Callable[[float | None], object] = lambda _: None  # it is told the progress
        self._request, self._file, self._files_read = request, request.file, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._request.file.cleanup.close()

    @property
    def progress(self) -> float | None:
        """From 0 to 1; None while a pipe's length is unknown."""
        share = self._file.progress
        return share and (self._files_read + share) / (1 + len(self._request.more))

    def _files(self) -> Iterator[Input]:
        """The first, and then each further one, which is open only while it is read."""
        self._file, self._files_read = self._request.file, 0
        yield self._file
        for path in self._request.more:
            with naming(path):
                file = Input(path, self._request.config.input.encoding)
            with file.cleanup:
                self._file, self._files_read = file, self._files_read + 1
                yield file

    def batches(self) -> Iterator[ProfileBatch]:
        """The valid profiles. Only a read that ends without InputError is a whole one."""
        found = False
        with naming(self.name):
            for batch in filter(len, self._read()):
                found = True
                yield batch
            self._judge()
            if not found:
                raise InputError("; ".join(["holds no profiles", *self.notes[-2:]]))

    def report(self) -> list[str]:
        """The notes and the first rejections, as lines for stderr."""
        lines = [f"{self.name}: {note}" for note in self.notes]
        if self.rejected:
            lines += f"{self.name}: {self._rejection_summary(10)}".split("\n")
        return lines

    def _rejection_summary(self, most: int) -> str:
        examples = "".join(f"\n  line {line}: {why}" for line, why in self.rejections[:most])
        total = self.accepted + self.rejected
        return f"{self.rejected:,} of {total:,} {self.unit} are unreadable{examples}"

    def _infer_schema(self, guesses: Mapping[str, Guess]) -> Schema:
        """The topics among the guesses. The others are noted, and so is every doubt."""
        topics = [guess.topic(name) for name, guess in guesses.items() if guess.levels]
        for name, guess in guesses.items():
            if not guess.levels:
                self.notes.append(f"left out {shorten(name)}: {guess.remark}")
            elif guess.remark:
                self.findings.remarks[name] = guess.remark
        if not topics:
            raise InputError("\n  ".join(["no column holds levels", *self.notes[:8]]))
        if unordered := [t.name for t in topics if not t.ordered and len(t.levels) > 2]:
            self.notes.append(f"taken as unordered, for want of a known order: {listed(unordered)}")
        return Schema(tuple(topics))

    @abstractmethod
    def _read(self) -> Iterator[ProfileBatch]: ...

    def _count(self, accepted: int, rejections: list[Rejection]) -> None:
        self.watch(self.progress)
        self.accepted += accepted
        self.rejected += len(rejections)
        self.rejections += sorted(rejections)[: KEPT_REJECTIONS - len(self.rejections)]
        if self.rejected >= _ENOUGH_TO_JUDGE and self.rejected > 9 * self.accepted:
            self._judge()

    def _judge(self) -> None:
        if self.rejected > self.accepted:
            raise InputError(self._rejection_summary(5))


class _NamedError(InputError):
    """Its message already starts with a file's name."""


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except _NamedError:
        raise
    except InputError as error:
        raise _NamedError(f"{name}: {error}") from None
