"""Rules of the architecture that imports alone do not show."""

import ast
import re

from cordstream.commands.definitions import COMMANDS
from cordstream.node.handlers import HANDLERS
from cordstream.store.progress import LogPosition, Progress, Sweep
from cordstream.store.serving import Serving
from tests.support.data import ROOT

SOURCES = {
    str(path.relative_to(ROOT / "cordstream")): path.read_text("utf-8")
    for path in ROOT.glob("cordstream/**/*.py")
}


def test_every_command_has_a_handler():
    assert set(COMMANDS) == HANDLERS.keys()


def test_only_their_own_methods_change_serving_and_progress():
    fields = {
        name for kind in (Serving, Progress, Sweep, LogPosition) for name in kind.__struct_fields__
    }
    changing = {
        name
        for name, text in SOURCES.items()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr in fields
        if name.startswith("store/") or ast.unparse(node.value) != "self"
    }
    assert changing == {"store/progress.py", "store/serving.py"}


def test_only_the_records_package_interprets_a_stored_kind():
    comparing = {name for name, text in SOURCES.items() if re.search(r'\["kind"\] [!=]=', text)}
    assert comparing == {"records/record.py", "records/precedence.py", "wire/parser.py"}
