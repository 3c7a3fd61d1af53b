"""The optional dependencies."""

from importlib.util import find_spec

from trispike.support.errors import InputError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Unless all `modules` are installed, tells the user that `purpose` needs this extra."""
    missing = [name for name in modules if find_spec(name) is None]
    if missing:
        raise InputError(
            f"{purpose} needs the {extra} extra ({', '.join(missing)} not found); "
            f'in Trispike\'s folder, run: pip install ".[{extra}]"'
        )
