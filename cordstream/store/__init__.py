"""The state folder: one SQLite database.

A batch is appended to the *journal* as a few blobs, and later *folded* into the *pages* that its
users hash to. A row per user would be ten times too slow.
"""

from cordstream.store.reader import Reader
from cordstream.store.seeding import seed_state

__all__ = ["Reader", "seed_state"]
