"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is being done, how much of it, out of how much


def no_progress(activity: str, done: int, total: int) -> None:
    pass
