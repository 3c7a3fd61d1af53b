"""Reading TOML files into validated, frozen objects, with one clear message on failure."""

import tomllib
import typing
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    field_validator,
)
from pydantic.fields import FieldInfo

from trispike.support.errors import InputError, suggest
from trispike.support.text import read_text

MAX_TOML_BYTES = 16 << 20


class Section(BaseModel):
    """A table of a TOML file. The string under each field is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and bool not in (annotation, *typing.get_args(annotation)):
            return str(value)  # which then fails as any other word would
        return value


SectionT = TypeVar("SectionT", bound=Section)


def one_or_many(kind: type, length: int | None = None, **limits: Any) -> WrapValidator:
    """For a key that takes one number or a list. A plain union would give two errors for one."""
    item: Any = Annotated[kind, Field(allow_inf_nan=False, **limits)]
    one = TypeAdapter(item)
    many = TypeAdapter(
        Annotated[tuple[item, ...], Field(min_length=length or 1, max_length=length)]
    )

    def checked(value: Any, _: Any) -> Any:
        return (many if isinstance(value, list | tuple) else one).validate_python(value)

    return WrapValidator(checked)


def check_format(content: Any, kind: str, readable: int) -> None:
    """Refuses a newer format. Call it first, because unknown keys would hide the cause."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > readable:
        raise InputError(
            f"{kind} format {version} is newer than this Trispike reads ({readable}); "
            "upgrade Trispike"
        )


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size <= MAX_TOML_BYTES:
            return tomllib.loads(read_text(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None
    raise InputError(f"{path}: larger than the limit of {MAX_TOML_BYTES >> 20} MB")


def validate(schema: type[SectionT], content: dict[str, Any], source: str) -> SectionT:
    """Builds `schema` from `content`; a message starts with `source` and names the key."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and the spelling is the cause.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = ".".join(str(part) for part in first["loc"])
    if first["type"] == "extra_forbidden":
        cause = f"unknown key {key}; {_suggestion(schema, first['loc'])}"
    elif first["type"] == "missing":
        cause = f"{key} is missing"
    elif first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    else:
        cause = f"{key} = {first['input']!r:.60}: {first['msg'].replace('Input should', 'must')}"
    raise InputError(f"{source}: {cause}")


def _suggestion(schema: type[Section], place: tuple[str | int, ...]) -> str:
    """For an unknown key at `place`, such as ("layers", 1, "nerons"), the likely one."""
    plain_key = ".".join(part for part in place if isinstance(part, str))
    siblings = _siblings(schema, plain_key)
    is_in_list_entry = len(place) > 2 and isinstance(place[-2], int)
    if not is_in_list_entry:
        return suggest(plain_key, siblings)

    # The suggestion names a key of that same entry, with the entry's number.
    table = _table_of(plain_key)
    entry = ".".join(map(str, place[:-1]))
    known = _keys(schema)
    in_entry = []
    for sibling in siblings:
        key = sibling.removeprefix(f"{table}.")
        if f"{table}.{key.partition('.')[0]}" in known:
            in_entry.append(f"{entry}.{key}")
    return suggest(f"{entry}.{place[-1]}", in_entry or siblings)


def _table_of(key: str) -> str:
    return key.rpartition(".")[0]


def _siblings(schema: type[Section], key: str) -> list[str]:
    """The keys that the user may have meant: the same name elsewhere, or its neighbours."""
    table, _, name = key.rpartition(".")
    keys = [known for known in _keys(schema) if known != key]
    misplaced = [known for known in keys if known.rpartition(".")[2] == name.lower()]
    beside = [known for known in keys if _table_of(known) == table]
    if misplaced or beside or table in keys:
        return misplaced or beside or [table]
    outer_table = _table_of(table)  # it is the table that is misspelt
    tables = [known for known in keys if _table_of(known) == outer_table]
    return tables or _siblings(schema, table)


def _keys_of_field(field: FieldInfo, prefix: str, name: str) -> list[str]:
    """The tables of a field whose `keys_are_inline` are written as if they stood beside it."""
    if field.json_schema_extra == {"keys_are_inline": True}:
        keys = _keys(field.annotation, prefix)
        tables = {_table_of(key) for key in keys}
        return [key for key in keys if key in tables or "." in key.removeprefix(prefix)]
    return [prefix + name, *_keys(field.annotation, f"{prefix}{name}.")]


def _keys(annotation: Any, prefix: str = "") -> list[str]:
    """The dotted names of all the keys and tables within a type."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [
            key
            for name, field in annotation.model_fields.items()
            for key in _keys_of_field(field, prefix, name)
        ]
    return [key for inner in typing.get_args(annotation) for key in _keys(inner, prefix)]
