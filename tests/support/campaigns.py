"""Campaign lift: how much better segments reach a topic's future readers than chance does."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from tests.support.daemons import cordstream
from tests.support.data import counts_of_views, journey, msnbc_views


class Trial(NamedTuple):
    """Each user's views per topic before a cut, and after it."""

    past: np.ndarray
    later: np.ndarray
    top: float  # the share of users that a campaign buys

    def lift(self, ids, weights):
        """Even users teach each segment's response to each topic, and odd ones are bought."""
        responds = self.later.any(axis=1)
        responses = self.later[responds] / self.later[responds].sum(axis=1, keepdims=True)
        shares = np.zeros((len(responses), ids.max() + 1))
        np.add.at(shares, (np.arange(len(shares))[:, None], ids[responds]), weights[responds])
        rates = shares[::2].T @ responses[::2] / np.maximum(shares[::2].sum(axis=0), 1e-9)[:, None]
        ranked, odd = np.argsort(-shares[1::2] @ rates, axis=0, kind="stable"), responses[1::2]
        bought = np.take_along_axis(odd, ranked[: int(self.top * len(odd))], axis=0)
        return np.mean(bought.mean(axis=0) / odd.mean(axis=0))

    def fit(self, folder, *options):
        """The memberships from `init` and `fit` on a file of the past views."""
        users, topics = (np.repeat(at, self.past[self.past > 0]) for at in np.nonzero(self.past))
        clicks, config = folder / "clicks.csv", folder / "cordstream.toml"
        pd.DataFrame({"user": users, "topic": np.char.add("t", topics.astype(str))}).to_csv(
            clicks, index=False
        )
        config.write_text(cordstream("init", clicks).stdout)
        cordstream("fit", clicks, *options, cwd=folder)
        text = cordstream("export", "--format", "csv", cwd=folder).stdout
        return pd.read_csv(io.StringIO(text)).sort_values("user")

    def lift_of(self, table):
        ids, weights = (table[[f"{name}_1", f"{name}_2"]] for name in ("segment", "weight"))
        return self.lift(ids.to_numpy(), weights.to_numpy())

    def lift_of_k_means(self, k, seed=0):
        shares = self.past / self.past.sum(axis=1, keepdims=True)
        squares = KMeans(k, random_state=seed).fit_transform(shares) ** 2
        ids = np.argsort(squares, axis=1)[:, :2]
        two = np.take_along_axis(squares, ids, 1)
        return self.lift(ids, two[:, ::-1] / two.sum(axis=1, keepdims=True))


def _trial(users, topics, is_later, top):
    every = counts_of_views(users, topics)
    later = np.zeros_like(every)
    np.add.at(later, (users[is_later], topics[is_later]), 1)
    seen = np.flatnonzero((every - later).any(axis=1))[:300_000]
    return Trial((every - later)[seen], later[seen], top)


def msnbc_trial():
    """The first 300,000 users with two views or more, and their last view hidden."""
    users, topics = msnbc_views()
    return _trial(users, topics, np.r_[users[1:] != users[:-1], True], 0.05)


def journey_trial():
    """January to June, and then the rest of the year."""
    users, topics, days = journey()
    return _trial(users, topics, days >= 181, 0.1)
