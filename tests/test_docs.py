"""The manual agrees with the code, and its links and examples work."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import typer
from command import run

from trispike.cli.main import app

ROOT = Path(__file__).parents[1]


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        return {words: command}
    return {
        name: leaf
        for word, inner in command.commands.items()
        for name, leaf in leaves(inner, (*words, word)).items()
    }


def test_the_generated_reference_is_up_to_date():
    for name, text in runpy.run_path(str(ROOT / "docs/write_reference.py"))["pages"]().items():
        written = (ROOT / "docs/reference" / name).read_text(encoding="utf-8")
        assert written == text, "run python docs/write_reference.py"


def test_help_lists_every_command_under_a_purpose():
    listed = re.findall(r"^  ([a-z]+) ", run("--help").out.partition("See it work:")[2], re.M)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def test_every_commands_help_has_an_example_that_parses():
    for words, command in leaves(typer.main.get_command(app)).items():
        example = shlex.split(command.help.partition("Example:")[2])
        assert example[: len(words) + 1] == ["trispike", *words]
        command.make_context(words[-1], example[len(words) + 1 :])


def test_the_api_pages_example_runs(tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/reference/api.md").read_text(), re.S
    )
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert float(printed.split()[0]) > 0.7


def test_the_docs_links_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]
    for page in pages:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, f"{page.name}: {file}#{anchor}"


def test_the_rules_page_quotes_the_code_as_it_is():
    page = (ROOT / "docs/reference/rule.md").read_text(encoding="utf-8")
    quotes = re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.S)
    assert len(quotes) == 4
    for path, lines in quotes:
        assert " ".join(lines.split()) in " ".join((ROOT / path).read_text().split())


def test_the_site_builds_strictly_with_a_search_index(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert "triplet rule" in (tmp_path / "search/search_index.json").read_text()
