"""Results on stdout, progress on stderr. Names from users' data are printed as plain text."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from cordstream.schema.segments import Segments


def print_json(document: object) -> None:
    import msgspec

    click.echo(msgspec.json.encode(document))


def plain(value: object) -> str:
    """Text that cannot move the cursor or recolour the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The last column is text, and the others are aligned right."""
    lines = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(len(line[i]) for line in lines) for i in range(len(header) - 1)]
    for number, line in enumerate(lines):
        cells = [cell.rjust(width) for cell, width in zip(line, widths, strict=False)]
        click.secho("  ".join([*cells, line[-1]]), bold=number == 0)


def print_segments(found: Segments, as_json: bool) -> None:
    segments = sorted(found.segments, key=lambda segment: -segment.users)
    if as_json:
        print_json(found)
    elif not segments:
        click.echo("There is no model yet; `cordstream status` says what it is waiting for.")
    else:
        users = sum(segment.users for segment in segments)
        click.echo(
            f"Model {found.model}: {len(segments)} segments, {users:,} users, "
            f"cost {found.cost:.3f}\n"
        )
        print_table(
            ["id", "users", "share", "core", "name"],
            (
                [s.id, f"{s.users:,}", f"{s.share:.1%}", f"{s.core_share:.0%}", s.name]
                for s in segments
            ),
        )


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float | None], None]]:
    """Gives a function of the stage and the share done. It draws on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda _stage, _share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        tasks: dict[str, Any] = {}

        def show(stage: str, share: float | None) -> None:
            if stage not in tasks:
                for task in tasks.values():
                    bar.update(task, total=1, completed=1)
                tasks[stage] = bar.add_task(stage, total=None if share is None else 1)
            bar.update(tasks[stage], completed=share)

        yield show
