"""The table of articles' topics, which is read again whenever its file is replaced."""

from collections import defaultdict
from pathlib import Path

import msgspec

from cordstream.logs import log
from cordstream.profiles.columns import trimmed
from cordstream.profiles.pages import article_keys
from cordstream.profiles.settings import InputSettings
from cordstream.profiles.topic_finder import split_label
from cordstream.profiles.words import column_for
from cordstream.schema.errors import InputError
from cordstream.transports.files.source import naming
from cordstream.transports.files.streams import Input
from cordstream.transports.files.tables import table_in

MAX_ARTICLES = 5_000_000


class ArticleTable:
    def __init__(self, path: str) -> None:
        self._path, self._version = path, _version(path)
        self._labels = read_articles(path)

    def current(self) -> dict[str, str]:
        """A replacement that cannot be read leaves the last table in use."""
        if (version := _version(self._path)) != self._version:
            self._version = version
            try:
                self._labels = read_articles(self._path)
                log.info("read the table of articles again", articles=len(self._labels))
            except InputError as error:
                log.error("the last table of articles stays in use", cause=str(error))
        return self._labels


def _version(path: str) -> tuple[int, ...]:
    try:
        found = Path(path).stat()
    except OSError:
        return ()
    return found.st_ino, found.st_mtime_ns, found.st_size


def read_articles(path: str) -> dict[str, str]:
    """Each article's topics, as a JSON list. It may have several rows, or topics between bars."""
    topics: defaultdict[str, list[str]] = defaultdict(list)
    with naming(f"events.articles: {path}"), (file := Input(path)).cleanup:
        table = table_in(file, InputSettings(header_rows=1))
        topic = column_for("topic", table.names)
        key = column_for("url", table.names) or next((n for n in table.names if n != topic), None)
        if not (topic and key):
            raise InputError("needs a column of URLs or ids, and one named `topic`")
        table.structured = [topic]
        for chunk in table.chunks([key, topic]):
            for line, reason in chunk.rejections[:1]:
                raise InputError(f"line {line}: {reason}")
            labels = trimmed(chunk.columns[topic]).to_pylist()
            for article, label in zip(
                article_keys(trimmed(chunk.columns[key])), labels, strict=True
            ):
                topics[article] += (name for one in split_label(label) for name in one.split("|"))
            if len(topics) > MAX_ARTICLES:
                raise InputError(f"has over {MAX_ARTICLES:,} articles")
        topics.pop("", None)
        if not topics:
            raise InputError("holds no articles")
    labels = {names: msgspec.json.encode(names).decode() for names in map(tuple, topics.values())}
    return {article: labels[tuple(names)] for article, names in topics.items()}
