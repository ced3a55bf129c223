"""Starting a state from a model that was fitted elsewhere."""

from pathlib import Path

from cordstream.model.catalogue import seeded
from cordstream.model.checkpoint import Checkpoint
from cordstream.model.model import Model
from cordstream.schema.errors import InputError
from cordstream.store.database import exists, locked
from cordstream.store.reshaping import open_writer
from cordstream.store.writer import new_layout


def seed_state(folder: Path | str, model: Model, checkpoint: Checkpoint) -> None:
    """Make a state with this model and no users."""
    folder = Path(folder)
    with locked(folder):
        if exists(folder):
            raise InputError(f"{folder} already holds a state; seed a new folder")
        with open_writer(folder, new_layout(model.schema)) as store:
            store.decide(seeded(model, checkpoint))
