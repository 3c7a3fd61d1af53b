"""Where a calibration is kept: in the [array] table of a design file."""

import tomllib
from pathlib import Path

import tomlkit

from trispike.lab.array.virtual import section_of
from trispike.model.array.section import CALIBRATION_KEYS
from trispike.model.design.file import commented_toml
from trispike.model.design.keys import Design
from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output, write_text
from trispike.support.text import read_text

NEW_DESIGN = Kind("a calibrated design, other than that of --design,", is_replaceable=False)
OWN_DESIGN = Kind("a design with an [array] table", lambda path: _has_array(read_text(path)))


def _has_array(text: str) -> bool:
    return "array" in tomllib.loads(text)


def check_design_output(output: Path, source: str, has_changes: bool) -> None:
    """`source` is what --design named, and `has_changes` says whether --set has changed it."""
    if output.suffix.lower() != ".toml":
        raise InputError(f"-o takes a design's .toml file, not {output}")
    if _is_own(output, source) and has_changes:
        raise InputError(
            f"only the calibration is written into {output}, which would then not match it; "
            "put the values of --set into the file, or name a new one with -o"
        )
    check_output(output, OWN_DESIGN if _is_own(output, source) else NEW_DESIGN)


def save_design(design: Design, output: Path, source: str) -> None:
    """In the design's own file only the calibration changes, and every comment stays."""
    if not _is_own(output, source):
        write_text(output, NEW_DESIGN, commented_toml(design, output.parent))
        return
    document = tomlkit.parse(read_text(output))
    table = document.setdefault("array", {})
    for key in CALIBRATION_KEYS:
        table[key] = getattr(section_of(design), key)
    write_text(output, OWN_DESIGN, tomlkit.dumps(document))


def _is_own(output: Path, source: str) -> bool:
    return output.is_file() and Path(source).is_file() and output.samefile(source)
