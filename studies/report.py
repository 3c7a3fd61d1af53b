"""A report as one HTML file that needs no other, with its raw results and figures beside it."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from trispike.studies.statistics import Estimate
from trispike.support.csv_file import write_rows
from trispike.support.outputs import Kind, free_path, write_text, writing

REPORT_NAME = "report.html"
REPORT = Kind("a study's report")
RAW_RESULTS = Kind("a study's raw results")
FIGURE = Kind("a figure of results")
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d0d7de; }
table { border-collapse: collapse; margin: 1rem 0; display: block; overflow-x: auto; }
th, td { border: 1px solid #d0d7de; padding: 0.3rem 0.7rem; text-align: left; }
th { background: #f3f5f7; }
figure { margin: 1.5rem 0; }
figcaption { color: #57606a; font-size: 0.9rem; }
img { max-width: 100%; }
pre { background: #f3f5f7; padding: 0.7rem; white-space: pre-wrap; }
.notice { background: #fff4d6; border-left: 4px solid #d4a017; padding: 0.5rem 0.8rem; }
"""


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    NOT_TESTABLE = "not testable"

    @classmethod
    def of(cls, holds: bool, *evidence: Estimate) -> "Verdict":
        """Whether a claim holds. It is not testable if a run behind the `evidence` failed."""
        if any(each.failed for each in evidence):
            return cls.NOT_TESTABLE
        return cls.REPRODUCED if holds else cls.NOT_REPRODUCED


class Claim(NamedTuple):
    paper: str
    """What the paper says."""
    ours: str
    """What the study found."""
    verdict: Verdict


class _Picture(NamedTuple):
    figure: Figure
    caption: str
    name: str | None

    def saved(self, folder: Path) -> str:
        """Writes its file, if it has one, and returns its part of the page."""
        caption = escape(self.caption)
        if self.name:
            path = save_svg(self.figure, folder / f"{self.name}.svg")
            kind, content = "svg+xml", path.read_bytes()
            caption += f" ({path.name})"
        else:
            picture = io.BytesIO()
            self.figure.savefig(picture, format="png", dpi=110)
            kind, content = "png", picture.getvalue()
        source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
        return (
            f'<figure><img src="{source}" alt="{escape(self.caption)}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )


def save_svg(figure: Figure, wanted: Path) -> Path:
    """Keeps text as text, for a drawing program. The same figure gives the same file."""
    path = free_path(wanted, FIGURE)
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "trispike"}
    with writing(path, FIGURE) as temporary, matplotlib.rc_context(style):
        figure.savefig(temporary, format="svg", metadata={"Date": None})
    return path


class Report:
    """Every method takes plain text, and escapes it. Notices and claims stand at the top."""

    def __init__(self, title: str, command: str) -> None:
        self.title, self.command = title, command
        self.claims: list[Claim] = []
        self.notices: list[str] = []
        self.raw: dict[str, list[Mapping[str, Any]]] = {}
        """The rows of each CSV file, by its name without the suffix."""
        self.figures: dict[str, Figure] = {}
        """The figures that are also SVG files, by their names without the suffix."""
        self._body: list[str | _Picture] = []

    def heading(self, text: str) -> None:
        self._body.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._body.append(f"<p>{escape(text)}</p>")

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self._body.append(_table(columns, rows))

    def figure(self, figure: Figure, caption: str, name: str | None = None) -> None:
        """With a name, it is also an SVG file."""
        if name:
            self.figures[name] = figure
        self._body.append(_Picture(figure, caption, name))

    def write(self, folder: Path) -> Path:
        body = [part if isinstance(part, str) else part.saved(folder) for part in self._body]
        tables = [free_path(folder / f"{name}.csv", RAW_RESULTS) for name in self.raw]
        for table, rows in zip(tables, self.raw.values(), strict=True):
            write_rows(table, RAW_RESULTS, rows)
        files = ", ".join(table.name for table in tables)
        claims = _table(("The paper", "Here", "Verdict"), self.claims) if self.claims else ""
        parts = [
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(self.title)}</title><style>{STYLE}</style>",
            f"<h1>{escape(self.title)}</h1>",
            f"<pre>{escape(self.command)}</pre>",
            *(f'<p class="notice">{escape(notice)}</p>' for notice in self.notices),
            claims,
            *body,
            f"<p>The raw results are beside this file, in {escape(files)}.</p></html>\n",
        ]
        path = folder / REPORT_NAME
        write_text(path, REPORT, "\n".join(parts))
        return path


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(c))}</{tag}>" for c in cells) + "</tr>"

    return "\n".join(["<table>", line("th", columns), *(line("td", r) for r in rows), "</table>"])
