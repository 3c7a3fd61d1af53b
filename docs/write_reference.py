"""Writes the pages of the reference that come from the code: python docs/write_reference.py"""

import inspect
import json
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from trispike.cli.help import PURPOSES
from trispike.cli.main import app
from trispike.model.design.keys import Design
from trispike.model.devices.device import Device
from trispike.support.schema import Section

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/write_reference.py from the code. Change the code, and run that. -->"
LIMITS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
FILLED_IN = {"content", "changes", "layers"}  # by Trispike, or described in the guide to layers


def pages() -> dict[str, str]:
    contents = {
        "options.md": _commands_page(),
        "design-keys.md": _keys_page(
            "Design keys",
            "A key that a [design file](design.md) leaves out has the default below, which is not "
            "always a preset's value. `--set table.key=value` sets one for a single command.",
            Design,
        ),
        "device-keys.md": _keys_page(
            "Device keys",
            "These are the keys of a [device file](devices.md). Every table is optional, and "
            "`trispike fit` writes most of them for you.",
            Device,
        ),
    }
    return {name: "\n".join([NOTICE, "", *lines]) for name, lines in contents.items()}


def _commands_page() -> Iterator[str]:
    yield "# Every command and option\n"
    yield "This is what `--help` prints. [Running commands](commands.md) has what they share.\n"
    root: Any = typer.main.get_command(app)
    for purpose, names in PURPOSES.items():
        yield f"## {purpose}\n"
        for name in names:
            yield from _command(name, root.commands[name])


def _command(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for inner_name, inner in command.commands.items():
            yield from _command(f"{name} {inner_name}", inner)
        return
    description, _, example = inspect.cleandoc(command.help).partition("Example:")
    yield f"### {name}\n\n{description.strip()}\n"
    yield f"```sh\n{' '.join(example.split())}\n```\n"
    yield "| Argument or option | Meaning | Default |\n|---|---|---|"
    for parameter in command.params:
        default = "required" if parameter.required else _code(parameter.default or None)
        yield _row(f"`{_usage(parameter)}`", parameter.help or "", default)
    yield ""


def _usage(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return str(value)
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _keys_page(title: str, introduction: str, schema: type[Section]) -> Iterator[str]:
    yield f"# {title}\n\n{introduction}\n"
    yield from _table("", schema)


def _table(name: str, schema: type[Section]) -> Iterator[str]:
    fields = {key: field for key, field in schema.model_fields.items() if key not in FILLED_IN}
    tables = {key: inner for key, field in fields.items() if (inner := _section(field.annotation))}
    if name:
        yield f"## {name}\n\n{inspect.cleandoc(schema.__doc__ or '')}\n"
    if len(tables) < len(fields):
        yield "| Key | Meaning | Default | Values |\n|---|---|---|---|"
        for key, field in fields.items():
            if key not in tables:
                default = "required" if field.is_required() else _code(field.default)
                yield _row(f"`{key}`", field.description or "", default, _values(field))
        yield ""
    for key, inner in tables.items():
        yield from _table(f"{name}.{key}" if name else key, inner)


def _section(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section, typing.get_args(annotation))), None)


def _values(field: Any) -> str:
    kinds = (field.annotation, *typing.get_args(field.annotation))
    literals = [kind for kind in kinds if typing.get_origin(kind) is typing.Literal]
    choices = [_code(choice) for kind in literals for choice in typing.get_args(kind)]
    limits = [
        f"{sign} {getattr(limit, name):.10g}"
        for limit in field.metadata
        for name, sign in LIMITS.items()
        if hasattr(limit, name)
    ]
    return ", ".join(choices + limits)


def _code(value: Any) -> str:
    is_plain = isinstance(value, str | Path | int | float | tuple)
    return f"`{json.dumps(value, default=str)}`" if is_plain else ""


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", ", ") for cell in cells) + " |"


if __name__ == "__main__":
    for file_name, text in pages().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
