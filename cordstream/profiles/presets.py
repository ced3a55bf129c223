"""What vendors call the fields of an event, as a table for each."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cordstream.profiles.settings import Field, PresetName


class Preset(NamedTuple):
    """A field is also found flattened, so `context.userAgent` covers `context_user_agent`."""

    signs: tuple[tuple[str, ...], ...]  # a table that has all of one set is of this kind
    roles: Mapping[str, Field]
    spellings: Mapping[str, tuple[str, ...]] = {}  # further names for a field
    views: tuple[str, ...] = ()  # the types of event that count
    implied: Mapping[str, str] = {}  # for a row with no type: the first filled field gives it

    def spelled(self, field: str) -> tuple[str, ...]:
        """All the names under which a field may come, the likeliest first."""
        own = (field, flattened(field)) if field not in self.spellings.get(field, ()) else ()
        return tuple(dict.fromkeys((*own, *self.spellings.get(field, ()))))


def flattened(path: str) -> str:
    """The column that a warehouse makes of a nested field.

    >>> flattened("context.userAgent"), flattened("properties.$current_url")
    ('context_user_agent', 'properties_current_url')
    """
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path))).lower()


_SEGMENT = Preset(
    signs=(
        ("type", "anonymousId"),
        ("type", "messageId"),
        *(("id", "anonymousId", field) for field in ("received_at", "context.userAgent")),
        ("id", "anonymousId", "timestamp", "url", "path"),
    ),
    roles={
        "user": ("userId", "anonymousId"),
        "topic": ("category", "properties.category"),
        "screen": ("name", "properties.name"),
        "url": ("properties.url", "context.page.url", "properties.path", "context.page.path"),
        "time": ("timestamp", "originalTimestamp"),
        "id": "messageId",
        "type": "type",
        "agent": "context.userAgent",
        "previous": "previousId",
        "segment_consent": "context.consent",
        "category_consent": "context_consent_category_preferences_*",
        "denied": "context.consentManagement.deniedConsentIds",
        "allowed": "context.consentManagement.allowedConsentIds",
    },
    spellings={"messageId": ("id",), "properties.url": ("url",), "properties.path": ("path",)},
    views=("page", "screen"),
    # A warehouse has a table for each type of call, and no column that says which.
    implied={
        "event": "track",
        "url": "page",
        "path": "page",
        "email": "identify",
        "context_page_url": "identify",
        "name": "screen",
        "user_id": "identify",
    },
)
_PREFERENCES = "unstruct_event_com_snowplowanalytics_snowplow_consent_preferences_1"
_SNOWPLOW = Preset(
    signs=(("event", "domain_userid"), ("event", "collector_tstamp"), ("event", "network_userid")),
    roles={
        "user": ("user_id", "domain_userid", "network_userid"),
        "url": ("page_url", "page_urlpath"),
        "time": ("derived_tstamp", "collector_tstamp"),
        "id": "event_id",
        "type": "event",
        "agent": "useragent",
        "snowplow_consent": ("unstruct_event", "event_name"),
        "snowplow_preferences": _PREFERENCES,
    },
    spellings={"event": ("event_name",), _PREFERENCES: (f"{_PREFERENCES}_0_0",)},
    views=("page_view",),
)
_GA4 = Preset(
    signs=(("user_pseudo_id", "event_name"), ("user_pseudo_id", "event_timestamp")),
    roles={
        "user": ("user_id", "user_pseudo_id"),
        "screen": "event_params.firebase_screen",
        "url": "event_params.page_location",
        "time": "event_timestamp",
        "type": "event_name",
        "ga4_consent": "privacy_info.ads_storage",
    },
    spellings={
        "event_params.page_location": ("page_location", "page_url", "page_path", "url"),
        "event_params.firebase_screen": ("firebase_screen", "screen_name"),
        "privacy_info.ads_storage": ("ads_storage",),
    },
    views=("page_view", "screen_view"),
)
_POSTHOG = Preset(
    signs=(("distinct_id", "event"),),
    roles={
        "user": "distinct_id",
        "logged_in": ("properties.$is_identified", "properties.$user_id"),
        "previous": "properties.$anon_distinct_id",
        "screen": "properties.$screen_name",
        "url": ("properties.$current_url", "properties.$pathname"),
        "time": "timestamp",
        "id": "uuid",
        "type": "event",
        "agent": "properties.$raw_user_agent",
    },
    spellings={"properties.$current_url": ("$current_url", "current_url")},
    views=("$pageview", "$screen"),
)


# The names are those of W3C logs, nginx, Caddy, Traefik, Cloudflare and Google's load balancers,
# in that order, and then some that people choose for formats of their own.
_LOG_NAMES = {
    "client": "c-ip, remote_addr, request.client_ip, request.remote_ip, ClientHost, ClientIP, "
    "httpRequest.remoteIp, client_ip, remote_ip, ip",
    "forwarded": "x-forwarded-for, X-Forwarded-For, cs(X-Forwarded-For), http_x_forwarded_for, "
    "request.headers.X-Forwarded-For, request_X-Forwarded-For, x_forwarded_for, forwarded_for",
    "time": "time_iso8601, time_local, msec, ts, StartUTC, EdgeStartTimestamp, timestamp, "
    "@timestamp, {date} {time}",
    "method": "cs-method, request_method, request.method, RequestMethod, ClientRequestMethod, "
    "httpRequest.requestMethod, http_method, request",
    "path": "cs-uri-stem, cs-uri, request_uri, request.uri, RequestPath, ClientRequestURI, "
    "ClientRequestPath, httpRequest.requestUrl, uri, url, request",
    "status": "sc-status, DownstreamStatus, EdgeResponseStatus, httpRequest.status, status_code, "
    "response_status",
    "agent": "cs(User-Agent), http_user_agent, request.headers.User-Agent, request_User-Agent, "
    "ClientRequestUserAgent, httpRequest.userAgent, user_agent",
}
_LOG = Preset(
    signs=(("client", "path", "status"), ("client", "path", "method")),
    roles={"user": "client", "url": "path"}
    | {field: field for field in ("forwarded", "time", "method", "status", "agent")},
    spellings={field: (*names.split(", "), field) for field, names in _LOG_NAMES.items()},
)

PRESETS: dict[PresetName, Preset] = {
    "ga4": _GA4,
    "posthog": _POSTHOG,
    "snowplow": _SNOWPLOW,
    "segment": _SEGMENT,
    "rudderstack": _SEGMENT,
    "log": _LOG,
}


def presets_for(has: Callable[[str], bool]) -> Iterable[PresetName]:
    """The presets that fit a table, given a test for whether it has a column."""
    for name, preset in PRESETS.items():
        if any(all(any(map(has, preset.spelled(f))) for f in sign) for sign in preset.signs):
            yield name
