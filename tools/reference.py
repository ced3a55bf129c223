"""Write docs/reference from the code: .venv/bin/python -m tools.reference"""

import inspect
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import msgspec
from msgspec import inspect as types
from prometheus_client.parser import text_string_to_metric_families

from cordstream.cli.main import cli
from cordstream.config import Config
from cordstream.config.loading import alternatives
from cordstream.config.sections import TopicSettings
from cordstream.metrics import Metrics
from cordstream.schema.status import Status
from cordstream.schema.units import Duration, Secret, Size
from cordstream.web.app import router as route

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
_COMMON = ("config_path", "state", "as_json", "help")


def table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |\n" for line in lines
    )


def options(command: click.Command, context: click.Context, common: bool) -> str:
    chosen = [p for p in command.params if (p.name in _COMMON) == common and p.name != "version"]
    records = filter(None, (parameter.get_help_record(context) for parameter in chosen))
    rows = [(f"`{name}`", text) for name, text in records]
    return "\n" + table(["Option", "Meaning"], rows) if rows else ""


def command_sections(group: click.Group, parent: click.Context) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from command_sections(command, context)
        else:
            usage = " ".join([context.command_path, *command.collect_usage_pieces(context)[1:]])
            text = inspect.cleandoc(command.help).replace("\b\n", "")
            yield f"\n## `{usage}`\n\n{text}\n{options(command, context, common=False)}"


def commands() -> str:
    context = click.Context(cli, info_name="cordstream")
    return (
        "# Commands\n\nResults go to stdout, and progress and logs to stderr. The exit status is 0 "
        "on success, 2 for bad\nusage, config or input, and 1 otherwise. Every command takes these "
        "options; `CORDSTREAM_CONFIG` and\n`CORDSTREAM_STATE` set the first two.\n"
        + options(cli, context, common=True)
        + "".join(command_sections(cli, context))
    )


def key_row(field: types.Field) -> tuple[str, str, str]:
    default, kinds = field.default, list(alternatives(field.type))
    if default is msgspec.NODEFAULT:
        shown = "required" if field.required else ""
    elif isinstance(default, Duration | Size):
        shown = f'`"{default:g}s"`' if isinstance(default, Duration) else f'`"{default >> 20}MiB"`'
    else:
        shown = "" if default in (None, ()) else f"`{json.dumps(default)}`"
    text = field.type.extra_json_schema["description"]
    choices = [
        value for kind in kinds if isinstance(kind, types.LiteralType) for value in kind.values
    ]
    if len(choices) > 2:
        text += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    if types.CustomType(Secret) in kinds:
        text += f" Or `{field.name}_file`."
    return f"`{field.name}`", shown, text


def config() -> str:
    page = "# Config keys\n\n[Configuration](../configuration.md) says where these are read from.\n"
    for section in types.type_info(Config).fields:
        [struct] = [
            kind for kind in alternatives(section.type) if isinstance(kind, types.StructType)
        ]
        tables = {f"`[{section.name}]`": struct}
        if section.name == "schema":
            tables["A table in `schema.topics`"] = types.type_info(TopicSettings)
        for title, keys in tables.items():
            page += f"\n## {title}\n\n" + table(
                ["Key", "Default", "Meaning"], map(key_row, keys.fields)
            )
    return page


def routes() -> str:
    rows = (
        (f"`{r.method} {r.path}`", "" if r.right == "open" else r.right, inspect.getdoc(r.handle))
        for r in route.routes
    )
    return (
        "# Routes\n\nA running daemon serves every body's schema at `/openapi.json`. Bodies are "
        "JSON, or msgpack by\n`Content-Type` and `Accept`. "
        "Errors are RFC 9457 problem documents.\n\n" + table(["Route", "Token", "Job"], rows)
    )


def metrics() -> str:
    rows = []
    for family in text_string_to_metric_families(
        Metrics().render(Status(lag=[("", 0, 0)])).decode()
    ):
        labels: dict[str, dict[str, None]] = {}
        for name, value in (pair for sample in family.samples for pair in sample.labels.items()):
            labels.setdefault(name, {})[value] = None
        shown = [
            f"`{name}`" + (f": {', '.join(values)}" if len(values) > 1 else "")
            for name, values in labels.items()
            if name != "le"
        ]
        name = family.name + "_total" * (family.type == "counter")
        if name.startswith("cordstream_"):
            rows.append((f"`{name}`", family.type, ", ".join(shown), family.documentation))
    return (
        "# Metrics\n\nBeside these come the usual `process_` series, which leave out the HTTP "
        "processes.\n\n" + table(["Name", "Type", "Labels", "Meaning"], sorted(rows))
    )


PAGES = {"commands.md": commands, "config.md": config, "routes.md": routes, "metrics.md": metrics}

if __name__ == "__main__":
    for file, write in PAGES.items():
        (FOLDER / file).write_text(write(), "utf-8")
