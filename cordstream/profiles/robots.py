"""Telling robots from readers by their user agents."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from cordstream.compiled import Array
from cordstream.profiles.columns import Column, distinct, flags
from cordstream.profiles.pages import literal

# The crawler-user-agents list has these, though people use them: Android's usual HTTP library,
# Facebook's browser, and one build of Android.
_READERS = {"okhttp", "MetaIAB Facebook", r"AP3A\.240617\.008"}
# These apps fetch previews under their own names, and also add them to their browsers' agents.
_APPS = {"Viber", "WhatsApp", "Sogou", "Feedly", r"Tumblr\/", "Mastodon", r"Bluesky\/"}
_PHONE_BROWSER = r"^Mozilla/5\.0 \((?:iPhone|iPad|Linux; (?:U; )?Android).*AppleWebKit/"
_ADMITS_IT = r"(?i)bot/|spider|crawl|preview|fetch|compatible|https?://"
_REMEMBERED_AGENTS = 100_000


class Robots:
    """A text of `drop` in an agent makes it a robot's, unless it also holds one of `keep`."""

    def __init__(self, listed: bool, keep: Sequence[str], drop: Sequence[str]) -> None:
        """`listed` says whether the crawler-user-agents list counts."""
        self._listed, self._keep, self._drop = listed, keep, drop
        self._known: dict[str, bool] = {}

    def among(self, agents: Column) -> Array:
        cells, which = distinct(agents)
        names = cells.to_pylist()
        if len(self._known) > _REMEMBERED_AGENTS:
            self._known.clear()
        if (new := np.array([name not in self._known for name in names], bool)).any():
            cells = cells.filter(new)
            self._known.update(zip(cells.to_pylist(), self._judge(cells).tolist(), strict=True))
        return np.array([self._known[name] for name in names], bool)[which]

    def _judge(self, agents: Column) -> Array:
        def matching(*patterns: str) -> Array:
            found = [flags(pc.match_substring_regex(agents, pattern)) for pattern in patterns]
            return np.asarray(np.any([np.zeros(len(agents), bool), *found], axis=0))

        def holding(texts: Sequence[str]) -> Array:
            return matching(*(f"(?i){literal(text)}" for text in texts))

        robots = holding(self._drop)
        if self._listed:
            in_app = matching(_PHONE_BROWSER) & ~matching(_ADMITS_IT)
            robots |= matching(*_crawler_patterns()) | (matching("|".join(_APPS)) & ~in_app)
        return np.asarray(robots & ~holding(self._keep))


@cache
def _crawler_patterns() -> list[str]:
    """A few hundred to a regex: all in one would outgrow the memory that RE2 allows its DFA."""
    # Importing the package would read its list in the locale's encoding, which may be ASCII.
    path = distribution("crawler-user-agents").locate_file(
        "crawleruseragents/crawler-user-agents.json"
    )
    listed = (crawler["pattern"] for crawler in json.loads(Path(str(path)).read_bytes()))
    patterns = [f"(?:{pattern})" for pattern in listed if pattern not in _READERS | _APPS]
    return ["|".join(patterns[start : start + 200]) for start in range(0, len(patterns), 200)]
