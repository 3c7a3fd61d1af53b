"""What every command prints: one JSON object or text on stdout, the rest on stderr."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import typer
from rich.console import Console

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

# Markup is off, so that brackets in users' file names stay text.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def report(as_json: bool, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    """Prints a command's result, for a program or for a person."""
    print(json.dumps(result, default=str, allow_nan=False) if as_json else "\n".join(lines))
