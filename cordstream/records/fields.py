"""The fields of a user's record, in each version of it.

To add a field, list it in `FIELDS` and fill it in `Layout.users`. Stored records get zeros for it.
A field's type never changes, since layouts refer to it by name: give another type another name.
"""

import numpy as np
from numpy.typing import DTypeLike

from cordstream.records.keys import IDENTITY
from cordstream.schema.memberships import MEMBERSHIP

VERSION = 2

# A record is these, and then a level for each topic and the user's click counters.
FIELDS: dict[str, DTypeLike] = {
    "key": IDENTITY["key"],
    "check": IDENTITY["check"],
    "ts": np.dtype("<i8"),  # when the profile held, in milliseconds
    "lead": np.dtype("<u4"),  # how far `ts` was ahead of the message's own time, in milliseconds
    "received": np.dtype("<u4"),  # in seconds, rounded up
    "entry": np.dtype("<i4"),  # the summary's handle; it means nothing in the journal
    "id_size": np.dtype("<u2"),
    "kind": np.dtype("u1"),
    "published": MEMBERSHIP,
    "scaled_from": np.dtype("<u2"),  # the views that the levels were scaled down from, or 0
}

# Layouts of version 1 did not list their fields.
FIELDS_OF_VERSION_1 = tuple(FIELDS)[:9]
