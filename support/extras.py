"""The optional dependencies."""

from importlib.util import find_spec

from trispike.support.errors import InputError


def require(extra: str, purpose: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(
            f"{purpose} needs the {extra} extra ({', '.join(missing)} not found); "
            f'in Trispike\'s folder, run: pip install ".[{extra}]"'
        )
