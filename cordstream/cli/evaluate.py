import csv
import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cordstream.cli.options import Options, common
from cordstream.cli.reading import reading
from cordstream.schema.errors import InputError
from cordstream.schema.limits import MAX_SEGMENTS

if TYPE_CHECKING:
    from cordstream.compiled import Array
    from cordstream.estimators import Cord
    from cordstream.estimators.evaluation import Chunk, Evaluation
    from cordstream.schema.texts import Texts
    from cordstream.transports.files import Source

    ClassesOf = Callable[[Texts], Array | None]

_ROWS = {
    "cost": ("cost", "lower"),
    "davies_bouldin": ("Davies–Bouldin", "lower"),
    "dunn": ("Dunn", "higher"),
    "silhouette": ("silhouette", "higher"),
    "purity": ("purity", "higher"),
    "precision": ("precision", "higher"),
    "recall": ("recall", "higher"),
    "f_measure": ("F-measure", "higher"),
    "ari": ("ARI", "higher"),
    "quantisation_error": ("quantisation error", "lower"),
    "topographic_error": ("topographic error", "lower"),
}


@click.command()
@click.argument("file", required=False)
@click.option(
    "--labels",
    metavar="COLUMN|CSV",
    help="Known classes: a column of FILE, or a CSV file of user ids and labels.",
)
@click.option("--segments", type=click.IntRange(1, MAX_SEGMENTS), help="How many to fit to FILE.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="Seeds the fit to FILE.")
@click.option(
    "--plots",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Draw the map, topic planes, segment profiles and membership functions into this folder.",
)
@common
def command(
    options: Options,
    file: str | None,
    labels: str | None,
    segments: int | None,
    seed: int | None,
    folder: Path | None,
) -> None:
    """Measure the segments, before and after knockout.

    With no FILE, the state's model is judged on its own users. FILE alone is fitted and judged,
    and nothing is stored. With FILE and --state, the state's model is judged on FILE's rows.
    """
    if not find_spec("sklearn"):
        raise InputError("this needs scikit-learn, which the daemon's image leaves out")
    import msgspec

    from cordstream.estimators import Cord, plots

    if folder:
        plots.new_figure(1, 1)  # to miss matplotlib before the work, not after it
    stored = Cord.from_state(options.state) if options.given_state or not file else None
    if stored and (segments, seed) != (None, None):
        raise InputError("--segments and --seed are for fitting a FILE, with no --state")
    column = labels if file and labels and not Path(labels).is_file() else None
    classes_of = _read_labels(Path(labels)) if labels and not column else lambda _: None
    if file:
        cord, found = _of_file(options, file, stored, column, classes_of, segments, seed)
    else:
        assert stored
        cord, found = stored, _of_state(options, stored, classes_of)
    if labels and found.before.purity is None:
        raise InputError(f"{labels} gives a label to none of these users")
    click.echo(msgspec.json.encode(found).decode() if options.json else _table(found))
    if folder:
        _draw(cord, folder)


def _of_state(options: Options, cord: Cord, classes_of: ClassesOf) -> Evaluation:
    from cordstream.estimators.evaluation import evaluate
    from cordstream.store import Reader

    with Reader(options.state) as reader:
        chunks = ((users.levels, classes_of(users.ids)) for users in reader.scan())
        return evaluate(cord.model_, cord.checkpoint_.neurons, chunks)


def _of_file(
    options: Options,
    file: str,
    cord: Cord | None,
    column: str | None,
    classes_of: ClassesOf,
    segments: int | None,
    seed: int | None,
) -> tuple[Cord, Evaluation]:
    from cordstream.estimators import Cord
    from cordstream.estimators.evaluation import evaluate, spooled

    stored = cord.schema_ if cord else None
    with (
        reading(file, options.config, options.given_state, stored, column) as source,
        tempfile.TemporaryFile() as spool,
    ):
        if stored and source.schema != stored:
            raise InputError("the config's schema is not that of the state")
        chunks = spooled(_chunks(source, classes_of), spool)
        if cord is None:
            settings = options.config.model
            cord = Cord(
                segments or settings.segments,
                levels=source.schema,
                max_entries=options.config.summary.max_entries,
                min_segment_users=settings.min_segment_users or 1,
                weighting=settings.weighting or ("balanced" if source.counts_clicks else "equal"),
                map=settings.map,
                map_side=settings.map_side,
                random_state=settings.seed if seed is None else seed,
            ).fit_chunks(levels for levels, _ in chunks())
        return cord, evaluate(cord.model_, cord.checkpoint_.neurons, chunks())


def _chunks(source: Source, classes_of: ClassesOf) -> Iterator[Chunk]:
    from cordstream.estimators.indices import Classes
    from cordstream.schema.batch import PROFILE

    numbered = Classes()
    for batch in source.batches():
        classes = numbered(source.kept.pop()) if source.kept else classes_of(batch.ids)
        profiles = batch.kinds == PROFILE
        yield batch.levels[profiles], None if classes is None else classes[profiles]


def _read_labels(path: Path) -> ClassesOf:
    from cordstream.estimators.evaluation import classes_by_user

    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            # A header is one more user, whom nobody asks for.
            return classes_by_user(filter(None, csv.reader(lines)))
    except OSError as error:
        raise InputError(f"cannot read the labels in {path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _table(found: Evaluation) -> str:
    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.4f}"

    unplaced = f"; {found.unplaced:,} users with no known level" if found.unplaced else ""
    rows = [("", "everyone", "core only", "better")]
    rows += [("users", f"{found.before.users:,}", f"{found.after.users:,}", "")]
    for field, (name, better) in _ROWS.items():
        if (before := getattr(found.before, field)) is not None:
            rows += [(name, cell(before), cell(getattr(found.after, field)), better)]
    return "\n".join(
        [
            f"Model {found.model}: {found.segments} segments; "
            f"{found.knocked_out:.1%} knocked out{unplaced}\n",
            *("{:<20}{:>12}{:>12}  {}".format(*row).rstrip() for row in rows),
        ]
    )


def _draw(cord: Cord, folder: Path) -> None:
    from cordstream.estimators import plots

    folder.mkdir(parents=True, exist_ok=True)
    pictures = plots.similarity_map, plots.topic_planes, plots.segment_profiles
    for draw in (*pictures, plots.membership_functions):
        path = folder / f"{draw.__name__.replace('_', '-')}.png"
        try:
            draw(cord).savefig(path, dpi=110)
            click.echo(f"wrote {path}", err=True)
        except InputError as error:
            click.echo(f"left out {path.name}: {error}", err=True)
