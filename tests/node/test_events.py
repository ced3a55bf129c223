"""Events in a daemon without Kafka: history, people, consent and fading."""

import numpy as np
import pytest

from cordstream.commands.definitions import Refine
from cordstream.node.pipeline import Pipeline, Step
from cordstream.records.people import Reason
from cordstream.schema.events import Act, Events
from cordstream.schema.limits import MAX_DEVICES
from cordstream.schema.texts import Texts
from cordstream.store.checking import problems
from cordstream.wire.profiles import ProfileDecoder
from tests.node.test_node import DAY
from tests.support.consent import GIVEN, REFUSED, SILENT
from tests.support.nodes import ids_in_files


def views(count, topic=0, start=None, **fields):
    dated = (lambda n: {"ts": start + n}) if start else (lambda _: {})
    return [{"url": f"/t{topic}/a", **dated(n), **fields} for n in range(count)]


def ranks(**levels):
    return [levels.get(f"t{t}", 0) for t in range(10)]


@pytest.mark.parametrize("dated", [True, False])
def test_a_history_that_comes_again_counts_once_however_long_it_is(local, dated):
    local.restart(events={"max_views": 0, "edges": [1, 999, 1000, 1001]})
    history = views(1000, start=dated and local.clock.now_ms() - 10**6, user="a")
    history = [event | {"event_id": n} for n, event in enumerate(history)]
    for start in range(0, 1000, 90):
        local.click(*history[start : start + 90])
    local.wait(60), local.restart()
    local.click(*history[::-3]), local.click(history[0]), local.click(history[-1])
    assert local.levels("a") == [ranks(t0=3)]

    local.send(("a", None))
    local.wait(60)
    assert sum(map(len, local.store.records())) == 1  # the erasure, and none of the archives


def test_a_click_changes_only_its_own_topic_of_a_ready_made_profile(local):
    extra = [{"name": "subscriber", "levels": ["no", "yes"]}]
    extra += [{"name": "device", "levels": ["phone", "desktop", "tv"], "ordered": False}]
    local.restart(schema={"topics": ["t0", "t1", *extra]}, events={"half_life": "1d"})
    local.send(("a", {"levels": {"t0": 2, "t1": None, "subscriber": "yes", "device": "tv"}}))
    local.wait(30 * DAY)
    local.click(*views(2, user="a"), {"user": "a", "topic": "device"})
    assert local.levels("a") == [[3, 255, 1, 2]]


def test_an_event_with_several_topics_gives_each_a_view(local):
    event = {"user": "a", "topic": ["t1", "T1", "other", "t2"], "event_id": "e"}
    local.click(event, event, {"user": "a", "topic": "t2"})
    assert local.levels("a") == [ranks(t1=1, t2=2)]


def test_a_table_of_articles_can_be_replaced_while_running(daemons, tmp_path):
    table = tmp_path / "articles.csv"
    table.write_text("url,topic\nhttps://a.example/x/1/,t1|t2\n/x/1,t3\n77,t4\n")
    daemon = daemons(events={"articles": str(table), "article": "item"}).start()

    def read(user, **event):
        daemon.client.send_events([{"user": user, **event}])
        found = daemon.client.lookup(user, explain=True)
        return found and [t for t, level in found["explain"]["profile"].items() if level != "no"]

    assert (read("a", url="/x/1?s=1"), read("b", item=77)) == (["t1", "t2", "t3"], ["t4"])
    assert read("c", url="https://a.example/x/2?who=me") is None
    for document in (daemon.client.status(), daemon.request("GET", "/v1/health").json()):
        assert document["unmatched"] == [{"path": "/x/2", "events": 1}]
        assert document["skipped"] == {"with no topic in the schema": 1}
    assert daemon.metric('skipped_total{reason="no_topic"}') == 1
    table.write_text("url,topic\n/x/2,t5\n")
    assert read("c", url="/x/2") == ["t5"]
    for user, cut_short in (("d", ""), ("e", "url,topic\n")):
        table.write_text(cut_short)
        assert read(user, url="/x/2") == ["t5"]


def test_a_login_takes_over_its_devices_and_counts_once(local):
    local.restart(events={"preset": "segment"})
    page = {"type": "page", "category": "t1"}
    local.click(*[page | {"anonymousId": device} for device in ("phone", "phone", "tv", "old")])
    assert local.wait().users == 3
    local.click(
        {"type": "identify", "anonymousId": "phone", "userId": "ann"},
        {"type": "alias", "previousId": "old", "userId": "ann"},
        page | {"anonymousId": "tv", "userId": "ann", "category": "t2"},
    )
    local.click(page | {"anonymousId": "phone", "category": "t2"})
    assert local.levels("ann", "phone", "tv", "old") == [ranks(t1=3, t2=2)] * 4
    assert (local.wait().summary.users, problems(local.store)) == (1, [])


def test_two_logins_never_merge_and_a_shared_device_passes_nothing_on(local):
    now_ms, device = local.clock.now_ms() - 1000, {"anonymous_id": "tablet"}
    first = views(2, 1, now_ms, **device) + views(1, 1, now_ms + 10, user="ann", **device)
    local.click(*first)
    local.click(
        *views(1, 2, now_ms + 30, user="bob", **device), *views(1, 2, now_ms + 40, **device)
    )
    local.click(*views(1, 1, now_ms + 20, **device))  # late, from Ann's time
    local.click(*views(1, 2, user="bob", anonymous_id="ann"))
    assert local.levels("ann", "bob", "tablet") == [ranks(t1=3), ranks(t2=2), ranks(t2=2)]
    local.send(("ann", None))
    local.click(*first)
    assert local.levels("ann", "bob", "tablet") == [None, ranks(t2=2), ranks(t2=2)]


def test_a_shared_device_is_scrubbed_of_a_login_that_was_erased_at_another_home(local):
    now_ms, device = local.clock.now_ms() - 1000, {"anonymous_id": "tablet"}
    local.click(*views(1, 1, now_ms, user="ann", **device))
    local.click(*views(1, 2, now_ms + 30, user="bob", **device))
    local.wait()
    before, acts, ts = local.store.removals, np.array([Act.RELEASE]), np.array([now_ms + 50])
    word = Events.acts(acts, Texts.of(["tablet"]), ts, None, Texts.of(["ann"]))
    word.marks[:] = Reason.ERASED
    list(local.node.role.submit(word))
    local.wait()
    assert local.store.removals == before + 1
    local.click(*views(1, 2, now_ms + 60, user="bob", **device))
    local.wait()
    assert local.store.removals == before + 1


@pytest.mark.parametrize("no_id", ["null", "anonymous", "undefined", -1, "0000-0000", "\\N"])
def test_a_placeholder_is_no_id(local, no_id):
    local.click(*(views(1, t, user=no_id, anonymous_id=f"d{t}")[0] for t in (1, 2)))
    local.click(*(views(1, t, user=f"u{t}", anonymous_id=no_id)[0] for t in (1, 2)))
    assert local.levels(no_id, "d1", "u2") == [None, ranks(t1=1), ranks(t2=1)]


def test_stitching_can_be_turned_off(local):
    local.restart(events={"stitch": False})
    local.click(*views(1, 1, anonymous_id="d"), *views(1, 2, anonymous_id="d", user="a"))
    assert local.levels("d", "a") == [ranks(t1=1), ranks(t2=1)]


def test_a_person_keeps_only_their_latest_devices(local):
    devices, start = [f"d{n}" for n in range(200)], local.clock.now_ms() - 1000
    local.click(
        *(views(1, 0, start + n, user="a", anonymous_id=d)[0] for n, d in enumerate(devices))
    )
    assert [bool(found) for found in local.levels(*devices)] == [False] * 168 + [True] * MAX_DEVICES


@pytest.mark.parametrize("asked", ["user000001", "user000002"])
@pytest.mark.parametrize("message", [None, {"suppress": True}, {"consent": False}])
def test_erasing_either_id_covers_them_all(local, asked, message):
    ids = login, *devices = [f"user{n:06}" for n in (1, 2, 3)]
    local.click(*(views(1, user=login, anonymous_id=device)[0] for device in devices))
    local.wait(), local.send((asked, message)), local.wait(60), local.wait(60)
    assert (local.levels(*ids), ids_in_files(local.folder, "user")) == ([None] * 3, set())
    if message and "suppress" in message:
        local.click(*views(1, user=login), *views(1, anonymous_id=devices[1]))
        assert local.levels(*ids) == [None] * 3
        local.send((asked, {"suppress": False}))
    local.click(*views(1, 1, user=login), *views(1, 2, anonymous_id=devices[1]))
    assert local.levels(*ids) == [ranks(t1=1), None, ranks(t2=1)]


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize("kind", ["events", "profiles"])
def test_consent_in_our_own_fields(local, required, kind):
    local.restart(consent={"required": required})
    signals = [*GIVEN, *SILENT, *REFUSED]
    users = [f"u{n}" for n in range(len(signals))]

    def send(rank, signals):
        local.wait()
        pairs = zip(users, signals, strict=True)
        if kind == "events":
            local.click(*(views(1, user=user, **signal)[0] for user, signal in pairs))
        else:
            local.send(*((user, {"levels": {"t0": rank}, **signal}) for user, signal in pairs))
        return [found and found[0] for found in local.levels(*users)]

    send(1, GIVEN[:1] * len(users))
    silent = [1 if required else 2] * len(SILENT)
    assert send(2, signals) == [2] * len(GIVEN) + silent + [None] * len(REFUSED)
    assert send(1, GIVEN[:1] * len(users))[-len(REFUSED) :] == [1] * len(REFUSED)
    assert kind == "profiles" or local.metrics.totals()["refused"] == len(REFUSED)
    assert not any(b"CQwTMo" in path.read_bytes() for path in local.folder.iterdir())


@pytest.mark.parametrize("seed", range(4))
def test_only_what_follows_a_refusal_counts_in_whatever_order_it_comes(local, seed):
    start, both = local.clock.now_ms() - 10_000, {"user": "a", "anonymous_id": "d"}
    events = views(70, 1, start, anonymous_id="d") + views(2, 1, start + 100, **both)
    events += [both | {"ts": start + 200, "gpc": True}, *views(3, 2, start + 300, **both)]
    for part in np.array_split(np.random.default_rng(seed).permutation(events), 12):
        local.click(*part)
    assert local.levels("a", "d") == [ranks(t2=2)] * 2


def test_interests_fade_by_the_streams_clock(local):
    local.restart(events={"half_life": "10d"}, model={"min_segment_users": 2})
    start = local.clock.now_ms() - 1000 * 400 * DAY
    local.click(*(event for n in range(30) for event in views(8, n % 3, start, user=f"u{n}")))
    local.run(Refine())
    local.wait(30 * DAY)  # an outage, after an old file
    local.click(*views(1, user="a wrong clock"))
    assert (local.wait().users, local.levels("u0")) == (31, [ranks(t0=4)])

    before = local.everyone()["u0"]["published"]
    local.click(*(views(1, 5, start + 1000 * 21 * DAY, user=f"v{n}")[0] for n in range(3)))
    local.wait()
    assert local.levels("u0") == [ranks(t0=2)]
    assert local.everyone()["u0"]["published"] != before
    assert problems(local.store) == []


def test_expiry_goes_by_the_last_event(local):
    local.restart(users={"expire_after": "30d"})
    for user, days in (("gone", 400), ("going", 29), ("here", 400), ("here", 1)):
        ts = local.clock.now_ms() - 1000 * days * DAY
        local.click(*views(1, 0, ts, user=user, anonymous_id=f"{user}-phone"))
    assert local.wait().users == 2
    local.wait(2 * DAY), local.wait(60)
    left = {user for users in local.store.records() for user in users.ids.strings()}
    assert left - {""} == {"here", "here-phone"}


def test_a_second_erasure_in_one_step_keeps_the_id_to_withdraw(local):
    local.click({"user": "a", "topic": "t1"})
    pipeline, step = Pipeline(local.store, local.config, local.clock, local.metrics), Step()
    for _ in range(2):
        erasure = ProfileDecoder(local.store.schema).decode([None], local.clock.now_ms(), [b"a"])[0]
        pipeline.admit(step, pipeline.users_of(erasure))
    assert step.users.ids.strings() == ["a"]
