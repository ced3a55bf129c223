"""Profiles from files: tables, click events, access logs, sequences and profile messages.

pyarrow loads only for the formats that need it.
"""

from collections.abc import Sequence
from contextlib import ExitStack

from cordstream.config import Config
from cordstream.profiles.settings import CountingSettings
from cordstream.schema.errors import InputError
from cordstream.schema.topics import Schema
from cordstream.transports.files.folders import list_files
from cordstream.transports.files.formats import format_of, holds_messages
from cordstream.transports.files.several import SeveralSources
from cordstream.transports.files.source import Request, Source, naming
from cordstream.transports.files.streams import Input

__all__ = ["Source", "open_source"]


def open_source(
    path: str | Sequence[str],
    config: Config,
    now_ms: int,
    stored: Schema | None = None,
    keep: str | None = None,
    stored_counting: CountingSettings | None = None,
) -> Source:
    """Open a file, a folder, `-` for stdin, or several of those as one.

    The schema is the config's, else `stored`, else inferred. `keep` names a column of a wide table
    that is no topic, and is collected in `Source.kept`.
    """
    first, *more = list_files([path] if isinstance(path, str) else path)
    schema = config.schema.build() if config.schema else stored
    with naming("stdin" if first == "-" else first), ExitStack() as on_failure:
        file = Input(first, config.input.encoding)
        on_failure.push(file.cleanup)
        request = Request(file, config, now_ms, schema, keep, stored_counting, tuple(more))
        source = _open(request)
        if keep is not None and not source.keeps_labels:
            raise InputError("a column of labels needs a wide table, with a row for each user")
        if more and not source.has_events:
            source = SeveralSources(request, source, _open)
        on_failure.pop_all()
        return source


def _open(request: Request) -> Source:
    source = _open_format(request)
    if request.config.consent.required and not source.reads_consent:
        raise InputError("has no consent signals, and consent.required would ignore all its users")
    return source


def _open_format(request: Request) -> Source:
    kind = request.config.input.format or format_of(request.file)
    if kind == "seq":
        from cordstream.transports.files.sequences import SequenceSource

        return SequenceSource(request)
    if holds_messages(request.file, kind):
        from cordstream.transports.files.messages import MessageSource

        return MessageSource(request)
    from cordstream.transports.files.layouts import open_table

    return open_table(request, kind)
