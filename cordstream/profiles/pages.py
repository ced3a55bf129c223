"""What a URL says about a view."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

import numpy as np
import pyarrow.compute as pc

from cordstream.compiled import Array, inline, kernel
from cordstream.profiles.columns import Column, distinct, flags, from_texts, texts, trimmed
from cordstream.schema.texts import Texts

HOME = "home"

_SLASH = ord("/")
_HOST_START = r"^(?:\w+:)?//"
_ASSET = (
    r"(?i)\.(?:gif|jpe?g|png|webp|avif|svg|ico|bmp|xbm|tiff?|css|m?js|map|json|xml|txt|woff2?|ttf"
    r"|otf|eot|swf|wav|au|mp[34]|mpe?g|webm|mov|m3u8|m4s|ts|webmanifest)$"
)
_PAGE_SUFFIX = re.compile(r"(?i)\.(?:[sx]?html?|php|aspx?|jsp|cgi|pl)$")
_BARE_HOST = (
    r"(?i)^((?:(?:[\w-]+\.)+[a-z]{2,}|localhost|[0-9]+(?:\.[0-9]+){3})(?::[0-9]+)?/"
    r"|(?:www\.[\w.-]+|[\w.-]+\.(?:com|org|net))(?:[?#]|$))"
)
_HASH_ROUTE = r"^((?:[\w+.-]*:?//[^/?#]*)?|[^?#]*/)(?:index\.\w+)?(?:\?[^#]*)?#(?:!/?|/)"


def addresses(urls: Column) -> Column:
    """URLs without their queries and fragments. An app's route after `#` becomes a path.

    >>> import pyarrow as pa
    >>> addresses(pa.array(["a.example/news?x", "/?x#/news/1", "/news/1#/photo"])).to_pylist()
    ['//a.example/news', '/news/1', '/news/1']
    """
    urls = trimmed(urls)
    if not pc.all(pc.or_(pc.starts_with(urls, "/"), pc.starts_with(urls, "https://"))).as_py():
        urls = pc.replace_substring_regex(urls, _BARE_HOST, r"//\1")
    if (texts(urls).data == ord("#")).any():
        routed = pc.replace_substring_regex(urls, _HASH_ROUTE, r"\1#/", max_replacements=1)
        changed = pc.match_substring_regex(urls, _HASH_ROUTE)
        urls = pc.if_else(changed, pc.replace_substring_regex(routed, "/?#/", "/"), urls)
    whole = texts(urls)
    return trimmed(from_texts(whole.part(0, _landmarks(whole)[0])))


def paths(urls: Column) -> Column:
    """The paths of `addresses`. Only a missing URL gives an empty one."""
    whole = texts(urls)
    starts = _landmarks(whole)[1]
    found = from_texts(whole.part(starts, whole.sizes - starts))
    return pc.if_else((starts > 0) & (starts == whole.sizes), "/", found)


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
    _, starts, ends = _landmarks(whole := texts(urls))
    found = from_texts(whole.part(starts, ends - starts))
    segments, which = distinct(pc.if_else(pc.equal(urls, ""), "", pc.utf8_lpad(found, 1, "/")))
    return [_section(segment) for segment in segments.to_pylist()], which


def _section(segment: str) -> str:
    name = _PAGE_SUFFIX.sub("", unquote(segment.lstrip("/")).strip())
    return HOME if segment and name.lower() in ("", "index") else name


def _landmarks(urls: Texts) -> Array:
    """[3, url]: where its query or fragment begins, its path, and its second segment."""
    found = np.empty((3, len(urls)), np.int64)
    _find_landmarks(urls.data, urls.starts, urls.sizes, found)
    return found


@inline
def _in_scheme(byte: int, is_first: bool) -> bool:
    may_follow = ord("0") <= byte <= ord("9") or byte in (ord("+"), ord("-"), ord("."))
    return ord("a") <= byte | 32 <= ord("z") or (may_follow and not is_first)


@kernel
def _find_landmarks(data: Array, starts: Array, sizes: Array, found: Array) -> None:
    for i in range(len(sizes)):
        url, size, at = data[starts[i] :], sizes[i], 0
        while at < size and url[at] != ord("?") and url[at] != ord("#"):
            at += 1
        found[0, i], at = at, 0
        while at < size and _in_scheme(url[at], at == 0):
            at += 1
        at = at + 1 if 0 < at < size and url[at] == ord(":") else 0
        has_host = at + 1 < size and url[at] == _SLASH == url[at + 1]
        at = at + 2 if has_host else 0
        while has_host and at < size and url[at] != _SLASH:
            at += 1
        found[1, i] = at
        while at < size and url[at] == _SLASH:
            at += 1
        while at < size and url[at] != _SLASH:
            at += 1
        found[2, i] = at


class Rules:
    """Patterns in which `*` stands for anything, and the topic of each.

    One that starts with `/` is matched against the path, and any other against host and path.
    """

    def __init__(self, rules: Mapping[str, str]) -> None:
        self.topics = list(rules.values())
        self._patterns = [(pattern.startswith("/"), _regex(pattern)) for pattern in rules]

    def first(self, urls: Column) -> Array:
        """The first rule that each matches, or -1."""
        subjects = {True: paths(urls), False: pc.replace_substring_regex(urls, _HOST_START, "")}
        chosen = np.full(len(urls), -1)
        for rule, (on_path, regex) in reversed(list(enumerate(self._patterns))):
            chosen[flags(pc.match_substring_regex(subjects[on_path], regex))] = rule
        return chosen


def _regex(pattern: str) -> str:
    """`/sport/*` covers `/sport` itself, and `/sport` covers `/sport/`."""
    pattern = re.sub(_HOST_START, "", pattern)
    stem, end = (pattern[:-2], "(?:/.*)?") if pattern.endswith("/*") else (pattern, "/?")
    return f"(?is)^{'.*'.join(map(literal, stem.split('*')))}{end}$"


def literal(text: str) -> str:
    """A regex for Arrow that matches just this text."""
    return "".join(f"\\x{{{ord(letter):x}}}" for letter in text)
