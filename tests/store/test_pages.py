import numpy as np

from cordstream.records.users import Users
from cordstream.schema.texts import Texts
from cordstream.store.database import FILE_NAME, PAGE_BYTES
from cordstream.store.pages import Pages

LEAF = 13  # the first byte of such a page


def test_no_id_lies_in_a_leaf_whatever_the_size_of_its_page(local):
    store, rng = local.store, np.random.default_rng(0)
    counts = rng.integers(1, 70, 3000)
    sizes = rng.integers(4, rng.choice([5, 40, 512], len(counts)).repeat(counts))
    records = np.zeros(len(sizes), store.layout.dtype)
    records["key"], records["id_size"] = np.arange(len(sizes)) << 12, sizes
    users = Users(records, Texts.from_packed(b"@" * sizes.sum(), sizes)).packed()
    with store.transaction():
        Pages.of(users, np.cumsum(counts) - counts, store.addresses).write(store.connection)
    assert store.empty_wal()
    pages = np.fromfile(local.folder / FILE_NAME, np.uint8).reshape(-1, PAGE_BYTES)
    leaves = pages[pages[:, 0] == LEAF]
    assert len(leaves) > 300
    assert b"@@@@" in pages.tobytes()
    assert b"@@@@" not in leaves.tobytes()
