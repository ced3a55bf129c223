"""A membership in the forms that ad services take."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from cordstream.wire.memberships import Membership, Share

_BUCKETS = ((0.75, "high"), (0.5, "mid"), (0.25, "low"))


IAB_AUDIENCES = 4  # the `segtax` of the IAB Audience Taxonomy 1.1


class OpenRtbSegment(Struct, omit_defaults=True):
    id: str
    name: str | None = None
    value: str | None = None


class OpenRtbData(Struct, omit_defaults=True):
    id: str
    name: str
    segment: list[OpenRtbSegment]
    ext: dict[str, int] = {}


def _targetable(membership: Membership, min_weight: float) -> list[Share]:
    """The first segment, and the second if it weighs enough to be worth paying for."""
    return [s for i, s in enumerate(membership.segments) if i == 0 or s.weight >= min_weight]


def to_openrtb(
    membership: Membership,
    names: Mapping[int | str, str],
    provider: str,
    segtax: int | None,
    min_weight: float,
) -> OpenRtbData:
    """One entry of `user.data` in OpenRTB 2.6, where a segment's three fields are strings."""
    segments = [
        OpenRtbSegment(str(share.id), names.get(share.id, ""), f"{share.weight:g}")
        for share in _targetable(membership, min_weight)
    ]
    for id in membership.audiences or ():  # one of digits alone could be taken for a segment
        segments.append(
            OpenRtbSegment(f"audience:{id}" if id.isdigit() else id, names.get(id, ""), "1")
        )
    return OpenRtbData(provider, provider, segments, {"segtax": segtax} if segtax else {})


def to_iab(ids: Iterable[str], provider: str) -> OpenRtbData:
    segments = [OpenRtbSegment(id) for id in sorted(set(ids), key=int)]
    return OpenRtbData(provider, provider, segments, {"segtax": IAB_AUDIENCES})


def to_gam(membership: Membership, min_weight: float) -> dict[str, list[str]]:
    """Key-values for Google Ad Manager: keys of up to 20 characters, values of up to 40.

    Segments go by id, since names change and may hold characters that Ad Manager forbids.

    >>> to_gam(Membership("u1", 7, [Share(3, 0.81), Share(9, 0.19)], core=True), min_weight=0.25)
    {'cs_seg': ['3'], 'cs_top': ['3'], 'cs_weight': ['3_high', '9_trace'], 'cs_core': ['3']}
    """
    ids = [str(share.id) for share in membership.segments]
    buckets = [
        next((name for least, name in _BUCKETS if share.weight >= least), "trace")
        for share in membership.segments
    ]
    values = {
        "cs_seg": [str(share.id) for share in _targetable(membership, min_weight)],
        "cs_top": ids[:1],
        "cs_weight": [f"{segment}_{bucket}" for segment, bucket in zip(ids, buckets, strict=True)],
        "cs_aud": membership.audiences or [],
        "cs_core": ids[:1] if membership.core else [],
    }
    return {key: listed for key, listed in values.items() if listed}
