"""The demo's news site. Reading an article sends a click, and the tag chooses the ad."""

import threading
import uuid
from collections.abc import Callable
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from string import Template
from typing import Any

COOKIE = "demo_reader"
_ARTICLES = {
    "football": ("A late goal settles the derby", "The coach who never sits down"),
    "travel": ("Three days in a harbour town", "Night trains are back"),
    "food": ("Bread with four ingredients", "What to do with a glut of plums"),
    "tech": ("A laptop that lasts a week", "Why your router is slow"),
    "science": ("Moss that mends concrete", "Counting whales from orbit"),
}
_TITLES = {f"/{t}/{n}": one for t, own in _ARTICLES.items() for n, one in enumerate(own, 1)}


class Site(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def start(self, page_url: str, count: Callable[[dict[str, str]], object]) -> None:
        self.page_url, self.count = page_url, count
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: Any

    def do_GET(self) -> None:
        known = SimpleCookie(self.headers.get("cookie", "")).get(COOKIE)
        reader = (
            known.value
            if known and known.value.isalnum() and self.path != "/anew"
            else uuid.uuid4().hex
        )
        if self.path in _TITLES:
            self.server.count({"anonymous_id": reader, "url": self.path})
        links = (
            f'<li><a href="{path}">{title}</a> {path.split("/")[1]}'
            for path, title in _TITLES.items()
        )
        page = Template((files(__package__) / "demo_site.html").read_text("utf-8")).substitute(
            title=_TITLES.get(self.path, "Today's stories"),
            links="".join(links),
            tag=self.server.page_url,
        )
        self.send_response(200)
        self.send_header("content-type", "text/html; charset=utf-8")
        self.send_header("set-cookie", f"{COOKIE}={reader}; Path=/; SameSite=Lax")
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *_: object) -> None:
        pass
