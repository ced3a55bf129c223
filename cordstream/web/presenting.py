"""A membership in the form that a caller has asked for."""

from collections.abc import Iterator, Mapping
from typing import Any

from cordstream.compiled import Array
from cordstream.config.sections import HttpSettings
from cordstream.schema.topics import UNKNOWN
from cordstream.store.reader import Reader
from cordstream.views.explanations import Subject, explained
from cordstream.views.segments import segment_names
from cordstream.web.requests import View
from cordstream.wire.ads import OpenRtbData, to_gam, to_iab, to_openrtb
from cordstream.wire.memberships import Membership

IabTopics = Mapping[str, tuple[str, int]]


class Presenter:
    """Good for as long as the state's revision stays the same."""

    def __init__(self, state: Reader, settings: HttpSettings, iab_topics: IabTopics) -> None:
        self._state, self._settings, self.revision = state, settings, state.serving.revision
        self._audiences, self.names = (
            state.catalogue.audiences,
            dict[Any, str](segment_names(state)),
        )
        self.names |= {id: audience.name for id, audience in self._audiences.items()}
        self.iab_topics = [
            (t, *iab_topics[name])
            for t, name in enumerate(state.schema.names)
            if name in iab_topics
        ]

    def present(self, membership: Membership, record: Any, view: View) -> Any:
        match view.format:
            case "gam":
                return to_gam(membership, self._settings.min_weight)
            case "openrtb":
                return self.openrtb(membership)
            case "iab":
                return self.iab(membership, record["levels"])
        return (
            explained(self._state, membership, Subject.of(record)) if view.explain else membership
        )

    def openrtb(self, membership: Membership) -> OpenRtbData:
        http = self._settings
        return to_openrtb(membership, self.names, http.provider, http.segtax, http.min_weight)

    def iab(self, membership: Membership, ranks: Array) -> OpenRtbData:
        return to_iab(self._iab_ids(membership, ranks), self._settings.provider)

    def _iab_ids(self, membership: Membership, ranks: Array) -> Iterator[str]:
        yield from (id for t, id, least in self.iab_topics if least <= ranks[t] != UNKNOWN)
        for id in membership.audiences or ():
            if (audience := self._audiences.get(id)) and audience.iab:
                yield audience.iab
