"""The listener for pages, and its tag beside the real Prebid.js."""

import gzip
import json
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest
import urllib3

from cordstream.config import parse_config
from cordstream.config.sections import PageSettings
from cordstream.schema.errors import InputError
from cordstream.web.cookies import Cookies, signed
from cordstream.web.page_limits import RateLimit
from tests.support.daemons import Daemon
from tests.support.data import ROOT, missing
from tests.support.pages import SECRET, start_for_pages

pytestmark = pytest.mark.xdist_group("page")
EMPTY = {"gam": {}, "openrtb": []}
PREBID = ROOT / "tools/js/node_modules/prebid.js"
OTHER = {"name": "another provider", "segment": [{"id": "1"}]}
# Google's tag cannot be fetched here, so the page has a stand-in that records what it is told.
PAGE = """<!doctype html><link rel="icon" href="data:,">
<script>%(before)s</script>
<script src="%(tag)s/cordstream.js" %(attributes)s></script>
<script src="/prebid.js"></script>
<script>
const told = {};
googletag.setConfig = (config) => Object.assign(told, config);
googletag.pubads = () => ({addEventListener() {}, getSlots: () => []});  // which Prebid calls
googletag.cmd.forEach((command) => command());
googletag.cmd.push = (command) => command();
pbjs.que.push(() => {
  pbjs.setConfig({ortb2: {user: {data: [%(other)s]}}});
  pbjs.setConfig({consentManagement: {gdpr: {enabled: false}, gpp: {enabled: false}}});
  pbjs.registerBidAdapter(null, "ours", {
    code: "ours",
    isBidRequestValid: () => true,
    buildRequests: (_, {ortb2}) => ({method: "POST", url: "/bid", data: JSON.stringify(ortb2)}),
    interpretResponse: () => [],
  });
});
const mediaTypes = {banner: {sizes: [[300, 250]]}};
const adUnits = [{code: "ad", mediaTypes, bids: [{bidder: "ours"}]}];
// Gives the milliseconds for which the auction was held.
const auction = () => new Promise((resolve) => pbjs.que.push(() => {
  let held;
  const asked = performance.now(), began = () => { held ??= performance.now() - asked; };
  pbjs.onEvent("beforeRequestBids", began);
  pbjs.requestBids({adUnits, bidsBackHandler: () => resolve(held)});
}));
</script>"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A publisher's server, which is also the bidder, and a daemon that lists it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(PREBID.read_bytes() if self.path == "/prebid.js" else server.page.encode())

        def do_POST(self):
            server.bids.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.answer(b"{}")

        def answer(self, body):
            self.send_response(200)
            self.send_header(
                "content-type",
                f"text/{'javascript' if '.js' in self.path else 'html'}; charset=utf-8",
            )
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.url, server.bids = f"http://127.0.0.1:{server.server_port}", []
        with Daemon(tmp_path_factory.mktemp("page")) as server.daemon:
            start_for_pages(server.daemon, server.url)
            yield server
        server.shutdown()


def ask(site, reader, path="/v1/page", **headers):
    headers = {"origin": site.url, "cookie": f"a=b; reader={reader}; c=d"} | headers
    headers = {name.replace("_", "-"): value for name, value in headers.items() if value}
    return urllib3.request("GET", site.daemon.page_url + path, headers=headers, retries=False)


def test_a_reader_gets_ids_and_nothing_else(site):
    answer, client = ask(site, "%22phone%22"), site.daemon.client
    ours, iab = answer.json()["openrtb"]
    assert answer.json()["gam"] == client.lookup("phone", "gam") | {"cs_aud": ["fans"]}
    assert ours["segment"] == [
        {"id": one["id"]} for one in client.lookup("phone", "openrtb")["segment"]
    ]
    assert (ours["ext"], iab["ext"]) == ({"segtax": 501}, {"segtax": 4})
    assert iab == client.lookup("phone", "iab") | {"segment": [{"id": "607"}, {"id": "608"}]}
    assert not any(word in answer.data.decode() for word in ("phone", "sports"))
    assert answer.headers["cache-control"] == "private, no-store"
    assert answer.headers["access-control-allow-origin"] == site.url
    assert ask(site, "tablet").json() == ask(site, signed("ann", SECRET)).json() == answer.json()


def test_all_whom_it_may_not_answer_for_get_the_same(site):
    site.daemon.client.send_events(4 * [{"anonymous_id": "192.0.2.1", "url": "/sports/1"}])
    readers = ["ann", "u1", "nobody", "192.0.2.1", signed("ann", "another secret"), "", "%ff"]
    answers = [*(ask(site, reader) for reader in readers), ask(site, "phone", sec_gpc="1")]
    shapes = {
        (one.status, one.data, *sorted(h for h in one.headers.items() if h[0] != "date"))
        for one in answers
    }
    assert (len(shapes), answers[0].status, answers[0].json()) == (1, 200, EMPTY)
    for foreign in (
        {"origin": "https://other.example"},
        {"origin": "", "sec_fetch_site": "cross-site"},
    ):
        answer = ask(site, "phone", **foreign)
        assert (answer.json(), answer.headers.get("access-control-allow-origin")) == (EMPTY, None)
    paths = ("/v1/users/ann", "/", "/metrics", "/v1/page?user=ann")
    assert [ask(site, "phone", path).status for path in paths] == [404, 404, 404, 400]


def test_a_log_s_hashed_addresses_and_a_longer_cookie():
    assert Cookies(PageSettings(cookie="id"), ids_are_addresses=True).read("id=" + "a" * 24) is None
    settings = PageSettings(cookie="_ga", id_pattern=r"GA1\.\d\.(.*)")
    assert Cookies(settings, False).read("x_ga=1; _ga=GA1.1.123.456") == ("123.456", False)


def test_each_address_has_a_limit(site, monkeypatch):
    def statuses():
        return [
            ask(site, "phone", x_forwarded_for=f"8.8.8.{n}, 192.0.2.7").status for n in range(250)
        ]

    assert 429 in statuses() + statuses()
    assert ask(site, "phone", x_forwarded_for="192.0.2.8").json() != EMPTY
    monkeypatch.setattr(time, "monotonic", lambda: 5)
    limit, forged = RateLimit(PageSettings(rate=2)), {"x-forwarded-for": "192.0.2.1"}
    assert limit.address(SimpleNamespace(client="[2001:db8::1]:5"), forged) == "20010db800000000"
    unknown = limit.address(SimpleNamespace(client="10.0.0.1:5"), {})
    assert all(limit.allows(unknown) for _ in range(100))
    assert [(limit.missed(unknown), limit.allows(unknown))[1] for _ in range(20)][-2:] == [
        True,
        False,
    ]


def test_batches_take_a_format_and_no_route_takes_an_unknown_parameter(site):
    client = site.daemon.client
    for users in (["phone", "nobody"], [f"u{n}" for n in range(20)]):
        assert client.lookup_many(users, "gam") == [client.lookup(user, "gam") for user in users]
    for path in (
        "/v1/users/phone?fromat=gam",
        "/v1/segments?x=1",
        "/v1/audiences/fans/members?min_weight=1",
    ):
        assert "unknown field" in site.daemon.request("GET", path).json()["detail"]
    with pytest.raises(InputError, match="segtax must be 500 or more"):
        parse_config("http.segtax = 4")


@pytest.fixture
def visit(site, open_page):
    def visit(reader, before="", attributes='data-deadline="5000"'):
        if not PREBID.exists():
            missing("Prebid.js is not installed; run tools/js/check")
        before = f"document.cookie = 'reader={reader}'; {before}"
        parts = {"tag": site.daemon.page_url, "other": json.dumps(OTHER)}
        site.page = PAGE % (parts | {"before": before, "attributes": attributes})
        return open_page(site.url)

    return visit


def bid(site, page):
    page.evaluate("auction()")
    return site.bids[-1]["user"]["data"]


def test_clicks_reach_the_bid_request_and_leave_it_again(site, visit):
    page, client = visit("laptop"), site.daemon.client
    assert bid(site, page) == [OTHER]
    client.send_events(4 * [{"anonymous_id": "laptop", "url": "/sports/1"}])
    page.evaluate("cordstream.refresh()")
    answer = ask(site, "laptop").json()
    assert bid(site, page) == bid(site, page) == [OTHER, *answer["openrtb"]]
    assert {"id": "fans"} in answer["openrtb"][0]["segment"]
    signals = {"taxonomies": {"IAB_AUDIENCE_1_1": {"values": ["607", "608"]}}}
    assert page.evaluate("told") == {"targeting": answer["gam"], "pps": signals}
    client.erase("laptop")
    page.evaluate("cordstream.refresh()")
    assert bid(site, page) == [OTHER]
    assert page.evaluate("told.targeting") == dict.fromkeys(answer["gam"])
    assert len(gzip.compress(ask(site, "", "/cordstream.js").data)) < 3000


PLATFORM = """const listeners = [], sent = [], realFetch = fetch;
window.__tcfapi = (_, version, listener) => listeners.push(listener);
window.fetch = (url, options) => (sent.push(`${url}`), realFetch(url, options));
const choose = (consents) => listeners[0]({eventStatus: "useractioncomplete", purpose: {consents}});
"""


def test_it_waits_for_consent_and_a_refusal_sends_nothing(site, visit):
    page = visit("phone", PLATFORM, attributes="")
    assert bid(site, page) == [OTHER]
    page.evaluate("choose({1: true, 3: true})")
    assert bid(site, page) == [OTHER]
    assert not page.evaluate("sent.filter((url) => url.includes('v1/page'))")
    page.evaluate("choose({1: true, 3: true, 4: true})")
    page.wait_for_function("told.targeting")
    assert len(bid(site, page)) == 3
    page.evaluate("choose({})")
    assert bid(site, page) == [OTHER]


def test_a_stopped_daemon_holds_the_auction_only_until_the_deadline(site, visit):
    page = visit("phone", attributes="")
    bid(site, page)
    page.clock.install(time=0)
    page.clock.pause_at(1)
    stopped = psutil.Process(site.daemon.process.pid).children(recursive=True)
    try:
        [process.send_signal(signal.SIGSTOP) for process in stopped]
        page.evaluate("cordstream.refresh(); window.held = auction(); null")
        page.clock.run_for(50)
        page.clock.resume()
        assert page.evaluate("held") == 50
    finally:
        [process.send_signal(signal.SIGCONT) for process in stopped]
