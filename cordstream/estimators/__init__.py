"""The daemon's methods in scikit-learn's conventions."""

from cordstream.estimators.cf_tree import CFTree
from cordstream.estimators.cord import Cord
from cordstream.estimators.fuzzy_centroids import FuzzyCentroids
from cordstream.estimators.lookalike import Lookalike
from cordstream.estimators.ncsom import NCSOM
from cordstream.estimators.rtc import RTC
from cordstream.estimators.tiers import OrdinalTiers

__all__ = ["NCSOM", "RTC", "CFTree", "Cord", "FuzzyCentroids", "Lookalike", "OrdinalTiers"]
