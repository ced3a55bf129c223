from pathlib import Path
from typing import TYPE_CHECKING

import click

from cordstream.cli.options import Options, common
from cordstream.cli.printing import print_json, print_segments, progress_bar
from cordstream.cli.reading import reading
from cordstream.cli.report import REPORT_PATH, checked_path
from cordstream.schema.limits import MAX_SEGMENTS

if TYPE_CHECKING:
    from cordstream.config import Config


def _segments(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not (text.isascii() and text.isdigit() and 1 <= int(text[:9]) <= MAX_SEGMENTS):
        raise click.BadParameter(f"give auto, or a number from 1 to {MAX_SEGMENTS}")
    return int(text)


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--segments", metavar="K", callback=_segments, help="A number, or auto.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), help="Seeds the random starts.")
@click.option(
    "--report",
    type=REPORT_PATH,
    callback=checked_path,
    help="Also write the dashboard's views as one HTML file.",
)
@common
def command(
    options: Options,
    files: tuple[str, ...],
    segments: int | str | None,
    seed: int | None,
    report: Path | None,
) -> None:
    """Add FILES or folders (- is stdin) to the state, and find its segments for `run`."""
    from msgspec.structs import asdict, replace

    from cordstream.daemon.fitting import fit
    from cordstream.logs import configure_logs
    from cordstream.store import Reader
    from cordstream.store.database import exists
    from cordstream.views.segments import describe_segments

    config, stored = _with(options.config, segments=segments, seed=seed), None
    configure_logs(config.log)
    if exists(options.state):
        with Reader(options.state) as state:
            stored = (
                state.schema if state.model or state.folded_users() or state.unfolded() else None
            )
    with reading(files, config, options.state, stored) as source, progress_bar() as progress:
        cost = fit(options.state, config, source, progress)
    with Reader(options.state) as state:
        found = replace(describe_segments(state), cost=round(cost, 4))
        if options.json:
            print_json(asdict(found) | {"accepted": source.accepted, "rejected": source.rejected})
        else:
            print_segments(found, as_json=False)
        if report:
            from cordstream.web.report import write_report

            write_report(state, report)
    if source.rejected and not options.json:
        click.echo(f"\nLeft out: {source.rejected:,} unreadable {source.unit}.")


def _with(config: Config, **model: object) -> Config:
    from msgspec.structs import replace

    given = {key: value for key, value in model.items() if value is not None}
    return replace(config, model=replace(config.model, **given))
