"""Lists the commands in `--help` by what a user wants to do."""

from typing import Any

from typer.core import TyperGroup

PURPOSES = {
    "See it work": ("demo",),
    "Study a device from its measurements": ("fit", "window", "synapse", "map", "compare"),
    "Train and score a network": ("init", "train", "eval", "stream", "nir"),
    "Make and check hardware": ("generate", "verify", "build", "check"),
    "Work with an array of real devices": ("array",),
    "Run studies and benchmarks": ("reproduce", "sweep", "bench", "mutate", "track"),
}
LONGEST_SUMMARY = 100


class ByPurpose(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for purpose, names in PURPOSES.items():
            summaries = [self.commands[name].get_short_help_str(LONGEST_SUMMARY) for name in names]
            with formatter.section(purpose):
                formatter.write_dl(list(zip(names, summaries, strict=True)))
