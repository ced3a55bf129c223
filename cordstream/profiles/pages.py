"""What a URL and a user agent say about a view."""

import re
from collections.abc import Mapping
from functools import cache
from urllib.parse import unquote

import numpy as np
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles.columns import Column, distinct, flags, trimmed

HOME = "home"

_ORIGIN = r"^(?:[A-Za-z][A-Za-z0-9+.-]*:)?//[^/]*"
_ASSET = (
    r"(?i)\.(?:gif|jpe?g|png|webp|avif|svg|ico|bmp|xbm|tiff?|css|m?js|map|json|xml|txt|woff2?|ttf"
    r"|otf|eot|swf|wav|au|mp[34]|mpe?g|webm|mov|m3u8|m4s|ts|webmanifest)$"
)
_PAGE_SUFFIX = re.compile(r"(?i)\.(?:[sx]?html?|php|aspx?|jsp|cgi|pl)$")
_REMEMBERED_AGENTS = 100_000


def addresses(urls: Column) -> Column:
    """URLs without their queries and fragments."""
    for mark in "?#":
        urls = pc.list_element(pc.split_pattern(urls, mark, max_splits=1), 0)
    return trimmed(urls)


def paths(urls: Column) -> Column:
    """The paths of `addresses`. Only a missing URL gives an empty one."""
    return pc.replace_substring_regex(urls, _ORIGIN + "/?", "/", max_replacements=1)


def article_keys(cells: Column) -> list[str]:
    """Ids or URLs, as a table of articles knows them: a URL by its path, with no final slash."""
    return list(pc.utf8_rtrim(paths(addresses(cells)), "/").to_pylist())


def are_assets(urls: Column) -> Array:
    return flags(pc.match_substring_regex(urls, _ASSET))


def sections(urls: Column) -> tuple[list[str], Array]:
    """The different first path segments, and which one each URL has.

    >>> import pyarrow as pa
    >>> sections(pa.array(["https://a.example/caf%C3%A9/1", "/", "/about.html", ""]))[0]
    ['café', 'home', 'about', '']
    """
    found = pc.extract_regex(urls, f"(?:{_ORIGIN}|^)(?P<first>/*[^/]*)").field(0)
    segments, which = distinct(pc.if_else(pc.equal(urls, ""), "", pc.utf8_lpad(found, 1, "/")))
    return [_section(segment) for segment in segments.to_pylist()], which


def _section(segment: str) -> str:
    name = _PAGE_SUFFIX.sub("", unquote(segment.lstrip("/")).strip())
    return HOME if segment and name.lower() in ("", "index") else name


class Rules:
    """Patterns in which `*` stands for anything, and the topic of each.

    One that starts with `/` is matched against the path, and any other against host and path.
    """

    def __init__(self, rules: Mapping[str, str]) -> None:
        self.topics = list(rules.values())
        self._patterns = [(pattern.startswith("/"), _regex(pattern)) for pattern in rules]

    def first(self, urls: Column) -> Array:
        """The first rule that each matches, or -1."""
        subjects = {True: paths(urls), False: pc.replace_substring_regex(urls, r"^\w+://", "")}
        chosen = np.full(len(urls), -1)
        for rule, (on_path, regex) in reversed(list(enumerate(self._patterns))):
            chosen[flags(pc.match_substring_regex(subjects[on_path], regex))] = rule
        return chosen


def _regex(pattern: str) -> str:
    """`/sport/*` covers `/sport` itself, and `/sport` covers `/sport/`."""
    pattern = re.sub(r"^\w+://", "", pattern)
    stem, end = (pattern[:-2], "(?:/.*)?") if pattern.endswith("/*") else (pattern, "/?")
    quoted = ("".join(f"\\x{{{ord(letter):x}}}" for letter in part) for part in stem.split("*"))
    return f"(?is)^{'.*'.join(quoted)}{end}$"


class Robots:
    """Tells crawlers by the patterns of the crawler-user-agents list."""

    def __init__(self) -> None:
        self._known = {"": False, "-": False}

    def among(self, agents: Column) -> Array:
        cells, which = distinct(agents)
        names = cells.to_pylist()
        if len(self._known) > _REMEMBERED_AGENTS:
            self._known.clear()
        if (new := np.array([name not in self._known for name in names], bool)).any():
            found = np.zeros(new.sum(), bool)
            for pattern in _crawler_patterns():
                found |= flags(pc.match_substring_regex(cells.filter(new), pattern))
            self._known.update(zip(cells.filter(new).to_pylist(), found.tolist(), strict=True))
        return np.array([self._known[name] for name in names], bool)[which]


@cache
def _crawler_patterns() -> list[str]:
    """A few hundred to a regex: all in one would outgrow the memory that RE2 allows its DFA."""
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    patterns = [f"(?:{crawler['pattern']})" for crawler in CRAWLER_USER_AGENTS_DATA]
    return ["|".join(patterns[start : start + 200]) for start in range(0, len(patterns), 200)]
