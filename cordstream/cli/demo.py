import json
import math
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_segments
from cordstream.cli.running import listen_option, make_service
from cordstream.schema.errors import RequestError
from cordstream.schema.units import Duration

if TYPE_CHECKING:
    from cordstream.config import Config
    from cordstream.daemon.demo_site import Site
    from cordstream.daemon.service import Service
    from cordstream.node.frontend import Frontend


@click.command()
@click.option("--duration", metavar="TIME", help="Such as 20s. Default: until interrupted.")
@listen_option
@common
def command(options: Options, duration: str | None, listen: str | None) -> None:
    """Feed a made-up, drifting clickstream through the real daemon. It needs no broker."""
    from cordstream.daemon.demo_site import Site
    from cordstream.store import Reader
    from cordstream.views.segments import describe_segments

    seconds = Duration.parse(duration) if duration else math.inf
    with tempfile.TemporaryDirectory(prefix="cordstream-demo-") as scratch, Site() as site:
        state = options.given_state or Path(scratch)
        service = make_service(state, _config(options, site.url), listen)
        service.run(
            lambda _, frontend: _feed(service, frontend, state, site, seconds, options.json)
        )
        with Reader(state) as reader:
            print_segments(describe_segments(reader), options.json)


def _config(options: Options, origin: str) -> Config:
    """The demo's own topics, and never Kafka. A config file counts only if it is named."""
    import os

    from msgspec.structs import replace

    from cordstream.config import parse_config
    from cordstream.config.sections import PageSettings, SchemaSettings
    from cordstream.daemon.demo import EVENTS, SCHEMA
    from cordstream.daemon.demo_site import COOKIE

    config = options.config if options.config_path else parse_config("", os.environ)
    return replace(
        config,
        schema=SchemaSettings(topics=tuple(SCHEMA.names), levels=SCHEMA.topics[0].levels),
        model=replace(config.model, refine_every=min(config.model.refine_every, Duration(3))),
        events=EVENTS,
        page=PageSettings(listen="127.0.0.1:0", cookie=COOKIE, origins=(origin,)),
        kafka=None,
    )


def _feed(
    service: Service,
    frontend: Frontend,
    state: Path,
    site: Site,
    seconds: float,
    as_json: bool,
) -> None:
    from cordstream.clock import wall_ms
    from cordstream.commands.definitions import IngestEvents, IngestOutcomes, PutAudience, Refine
    from cordstream.daemon import demo
    from cordstream.node.handlers import dispatch
    from cordstream.store import Reader
    from cordstream.views.lookups import Found

    def profiles(users: list[str]) -> list[list[int]]:
        return list(Found(reader, users).records["levels"].tolist())

    def count(click: dict[str, str]) -> None:
        dispatch(frontend, IngestEvents(json.dumps([click]).encode(), "application/json"))

    try:
        clicks, outcomes = demo.clicks(iter(wall_ms, None)), demo.outcomes(profiles)
        with suppress(RequestError), Reader(state) as reader:  # the daemon may be stopping
            dispatch(frontend, IngestEvents(next(clicks), "application/json"))
            dispatch(frontend, Refine())
            for id, brief in (demo.AUDIENCES | {"like-buyers": demo.buyers(profiles)}).items():
                dispatch(frontend, PutAudience(id, brief))
            url, page_url = (listener.url for listener in service.listeners)
            site.start(page_url, count)
            lines = [f"Dashboard:  {url}/", f"News site:  {site.url}/"]
            lines.append(f"Try:        curl {url}/v1/users/reader-1")
            click.echo("\n".join(["", *lines, ""]), err=as_json)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline and not service.stopping.wait(demo.TICK_S):
                dispatch(frontend, IngestEvents(next(clicks), "application/json"))
                dispatch(frontend, IngestOutcomes(next(outcomes), "application/json"))
    finally:
        service.stopping.set()
