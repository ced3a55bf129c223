"""Users for a state folder, with no daemon."""

from cordstream.schema.batch import ProfileBatch
from cordstream.schema.texts import Texts
from cordstream.store.reshaping import open_writer

NOW_MS = 1_700_000_000_000


def fill(folder, levels):
    """Store the profiles as the users u0, u1, …"""
    ids = Texts.of(f"u{n}" for n in range(len(levels)))
    with open_writer(folder) as store:
        store.append(store.layout.users(ProfileBatch.of(ids, levels, NOW_MS), NOW_MS))
        store.fold_all()
