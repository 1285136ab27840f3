"""Frozen dataclasses to JSON and back."""

import functools
import json
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError

from config.text import well_formed

T = TypeVar("T")


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(value: object) -> str:
    adapter = _adapter(cast(Any, type(value)))
    try:
        return adapter.dump_json(value).decode()
    except PydanticSerializationError:  # A lone surrogate, which UTF-8 cannot hold.
        return _adapter(dict).dump_json(_mended(adapter.dump_python(value))).decode()


def decode(kind: type[T], text: str | bytes) -> T:
    return cast(T, _adapter(cast(Any, kind)).validate_json(text))


def strings_in(value: object) -> list[str]:
    """Every text in a stored value, JSON within JSON too."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    if isinstance(value, bytes):
        return [value.decode(errors="ignore")]
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return [value, *strings_in(json.loads(value, strict=False))]
        except (ValueError, RecursionError):
            return [value]
    return [str(value)]


def _mended(value: object) -> object:
    if isinstance(value, dict):
        return {key: _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    return well_formed(value) if isinstance(value, str) else value
