"""Dataclasses to and from what JSON can hold, by their fields' names and types."""

import dataclasses
import math
from collections.abc import Callable, Container, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints


def to_plain(value: Any, left_out: Container[str] = ()) -> Any:
    """Numbers keep six decimals, and those that aren't finite become None."""
    if type(value) is float:  # nearly every value is one
        return round(value, 6) if math.isfinite(value) else None
    if dataclasses.is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.name not in left_out}
    elif hasattr(value, "tolist"):
        return to_plain(value.tolist(), left_out)
    if isinstance(value, dict):
        return {key: to_plain(item, left_out) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item, left_out) for item in value]
    return value


def from_plain(kind: Any, value: Any) -> Any:
    """Unknown keys are passed over, and missing ones take their defaults. A misfit raises ValueError."""
    return _builder(kind)(value)


@cache
def _builder(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind):
        return lambda value: _record(kind, value)
    if origin in (Union, UnionType):
        present = _builder(next(argument for argument in arguments if argument is not NoneType))
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        return lambda value: _items(arguments, _checked(value, isinstance(value, list | tuple)))
    if origin is Literal:
        return lambda value: _checked(value, value in arguments)
    if kind is float:
        return lambda value: math.nan if value is None else _checked(value, isinstance(value, int | float))
    if kind in (int, bool, str):
        return lambda value: _checked(value, isinstance(value, kind))
    return _array if getattr(kind, "__name__", "") == "ndarray" else lambda value: value


def _record(kind: Any, value: Any) -> Any:
    given, types, fields = _checked(value, isinstance(value, Mapping)), _field_types(kind), {}
    for name in types.keys() & given.keys():
        try:
            fields[name] = from_plain(types[name], given[name])
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    try:
        return kind(**fields)
    except TypeError as error:
        raise ValueError(f"a field is missing:{str(error).rpartition(':')[2]}") from error


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _items(kinds: tuple[Any, ...], values: Any) -> tuple[Any, ...]:
    each = kinds[:1] * len(values) if kinds[-1] is Ellipsis else kinds
    return tuple(map(from_plain, each, _checked(values, len(values) == len(each))))


def _array(value: Any) -> Any:
    import numpy as np

    try:
        return np.array(_checked(value, isinstance(value, list)), float)
    except TypeError as error:
        raise ValueError("these must be numbers") from error


def _checked(value: Any, fits: bool) -> Any:
    if not fits:
        raise ValueError(f"it can't be {value!r:.40}")
    return value
