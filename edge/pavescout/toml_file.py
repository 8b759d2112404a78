"""Read and validate TOML settings, with error messages for non-programmers."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from pavescout.errors import PavescoutError
from pavescout.text import replace_unprintable
from pavescout.user_files import check_file_size, read_text

_MAX_FILE_MB = 1
_TYPE_DESCRIPTIONS = {
    r"`(float|number)( \| null)?`": "a number",
    r"`int( \| null)?`": "a whole number",
    r"`bool`": "true or false",
    r"`str( \| null)?`": "text",
    r"`array( \| null)?`": "a list",
    r"`object`": "a table",
    r" - at `.*": "",
}


def read_toml(path: Path) -> dict[str, Any]:
    check_file_size(path, _MAX_FILE_MB, "Give a TOML file of settings")
    text = read_text(path).replace("\xa0", " ")  # non-breaking spaces in text pasted from a web page
    try:
        return msgspec.toml.decode(text, type=dict[str, Any])
    except msgspec.DecodeError as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(line_match[1]) - 1] if line_match else text.rstrip().rpartition("\n")[2]
        raise PavescoutError(
            f"Cannot read {path}: {error}.\n  {line.strip()[:100]}\nGive each table and setting "
            "once, as name = value, with a decimal point in numbers, true or false in lower case, "
            "and text or a path in 'single quotes'."
        ) from error


def validate_tables[T: msgspec.Struct](tables: dict[str, Any], struct_type: type[T], source: str) -> T:
    """Convert `tables` to `struct_type`, which has one nested struct per table. Errors name `source`."""
    schema = {table: _get_field_types(struct) for table, struct in _get_field_types(struct_type).items()}
    converted: dict[str, dict[str, Any]] = {}
    for table, values in tables.items():
        if table not in schema or not isinstance(values, dict):
            problem = f"no table [{table}]" if isinstance(values, dict) else f"no table above {table}"
            raise PavescoutError(f"In {source}, there is {problem}.{_suggest_setting(table, schema)}")
        converted[table] = {}
        for name, value in values.items():
            location = f"In {source}, {name} under [{table}]"
            if name not in schema[table]:
                raise PavescoutError(f"{location} is not a setting.{_suggest_setting(name, schema)}")
            converted[table][name] = _convert_value(value, schema[table][name], location)
    try:
        return msgspec.convert(converted, struct_type)
    except msgspec.ValidationError as error:
        raise PavescoutError(f"In {source}, {_format_validation_error(error)}.") from error


def _get_field_types(struct_type: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(struct_type)}


def _convert_value(value: object, field_type: Any, location: str) -> object:
    """Convert `value` to `field_type`. Choices are case-insensitive, and numbers may be quoted."""
    if isinstance(value, str) and replace_unprintable(value) != value:
        raise PavescoutError(f"{location} is {value!r}. Put text with a backslash in 'single quotes'.")
    literals = [member for member in (field_type, *get_args(field_type)) if get_origin(member) is Literal]
    choices = {choice.lower(): choice for literal in literals for choice in get_args(literal)}
    if choices and value is not None:
        if (normalised := str(value).strip().lower()) in choices:
            return choices[normalised]
        closest_match = _find_closest_match(normalised, choices)
        choice_list = ", ".join(choices.values())
        hint = f"Did you mean {choices[closest_match]}? " if closest_match else ""
        raise PavescoutError(f"{location} is {value!r}. {hint}Give one of: {choice_list}.")
    try:
        return msgspec.convert(value, field_type, strict=False)
    except msgspec.ValidationError as error:
        raise PavescoutError(f"{location} is {value!r}. {_format_validation_error(error)}.") from error


def _format_validation_error(error: msgspec.ValidationError) -> str:
    text = str(error)
    for pattern, description in _TYPE_DESCRIPTIONS.items():
        text = re.sub(pattern, description, text)
    return text


def _suggest_setting(unknown_name: str, schema: dict[str, dict[str, Any]]) -> str:
    labels = {name: f"{name} under [{table}]" for table, names in schema.items() for name in names}
    labels |= {table: f"[{table}]" for table in schema}
    closest_match = _find_closest_match(unknown_name.lower(), labels)
    return f" Did you mean {labels[closest_match]}?" if closest_match else " docs/settings.md lists them all."


def _find_closest_match(text: str, candidates: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(text, list(candidates), n=1, cutoff=0.5)), None)
