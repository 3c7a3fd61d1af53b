"""The core file for FuseSoC."""

from pathlib import Path

from trispike.hdl.system import TOP

TEMPLATE = Path(__file__).with_name(f"{TOP}.core")


def core_file(contents_files: list[str]) -> str:
    """A simulator looks for a memory's contents where it runs, so they are copied there."""
    fileset = ["  contents:", "    file_type: user", "    files:"]
    fileset += [f"      - {name}: {{copyto: {name}}}" for name in contents_files]
    return (
        TEMPLATE.read_text(encoding="utf-8")
        .replace("@CONTENTS@", "\n".join([*fileset, ""]) if contents_files else "")
        .replace("@RTL@", "rtl, contents" if contents_files else "rtl")
    )
