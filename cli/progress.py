"""Progress bars and notices, on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress

from trispike.cli.output import messages


class Notices(logging.Handler):
    """Prints log messages through the bar's console, so that they appear above the bar."""

    def emit(self, record: logging.LogRecord) -> None:
        messages.print(record.getMessage())


@contextmanager
def progress_bar(activity: str = "Starting") -> Iterator[Callable[[str, int, int], None]]:
    """Yields a `Progress` callback. Until its first call, the bar only shows that work goes on."""
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=messages,
        transient=True,
        redirect_stdout=False,
        disable=not messages.is_terminal,
    ) as bars:
        bar = bars.add_task(activity, total=None)
        yield lambda doing, done, total: bars.update(
            bar, description=doing, completed=done, total=total
        )
