"""A daemon with a listener for pages, and a few readers."""

import urllib3

from tests.support.daemons import profiles
from tests.support.data import LEVELS, planted
from tools.broker.broker import free_port

SECRET = "a secret of the site's own"


def start_for_pages(daemon, origin, **page):
    """The reader `phone` likes sport, and `tablet` is the device of the login `ann`."""
    listen = f"127.0.0.1:{free_port()}"
    daemon.page_url = f"http://{listen}"
    daemon.configure(
        schema={"levels": LEVELS, "topics": ["news", {"name": "sports", "iab": 607}, "weather"]},
        page={"listen": listen, "cookie": "reader", "origins": [origin], "secret": SECRET} | page,
        http={"segtax": 501},
        model={"min_segment_users": 1, "segments": 3},
    )
    client = daemon.start().client
    client.send(profiles(planted(300, 3, 3, noise=0.1)[0]))
    readers = [{"anonymous_id": "phone"}, {"anonymous_id": "tablet", "user": "ann"}]
    client.send_events(4 * [reader | {"url": "/sports/1"} for reader in readers])
    client.refine()
    client.put_audience("fans", "sports >= high", iab=608)
    retries = urllib3.Retry(600, backoff_factor=0.05, backoff_max=0.1)
    urllib3.request("GET", f"{daemon.page_url}/cordstream.js", retries=retries, timeout=60)
    return daemon
