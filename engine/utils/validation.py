"""Validation of the arguments of the public API, with errors that name the parameter."""

import os
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from engine.utils.errors import RegionlensError

_MAX_REPR_LENGTH = 40


class ArgumentError(RegionlensError, TypeError, ValueError):
    """An argument has the wrong type or value."""


def make_argument_error(name: str, value: object, expected: str) -> ArgumentError:
    is_quotable = isinstance(value, str | Real | None) and len(repr(value)) <= _MAX_REPR_LENGTH
    actual = repr(value) if is_quotable else _add_article(type(value).__name__)
    return ArgumentError(f"`{name}` must be {expected}, not {actual}.")


def check_type(name: str, value: object, expected_type: type) -> None:
    if not isinstance(value, expected_type):
        raise make_argument_error(name, value, _add_article(expected_type.__name__))


def check_threshold(value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise make_argument_error("threshold", value, "a number between 0 and 1")


def check_count(name: str, value: Any) -> None:
    """Require an integer of at least 1, or None, which stands for no limit or the default."""
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise make_argument_error(name, value, "a whole number, 1 or more")


def parse_size(value: Any) -> tuple[int, int]:
    lengths = list(value) if isinstance(value, Iterable) else []
    if not (
        len(lengths) == 2 and all(isinstance(length, Integral) and int(length) > 0 for length in lengths)
    ):
        raise make_argument_error("size", value, "(width, height) in whole pixels")
    return int(lengths[0]), int(lengths[1])


def parse_list(name: str, values: Any, expected_type: type) -> Any:
    """Convert an iterable of `expected_type`, or a single instance, to a list."""
    if isinstance(values, expected_type):
        return [values]
    type_name = "whole number" if expected_type is Integral else expected_type.__name__
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise make_argument_error(name, values, f"a list of {type_name}s")
    values = list(values)
    for index, value in enumerate(values):
        if not isinstance(value, expected_type):
            raise make_argument_error(f"{name}[{index}]", value, _add_article(type_name))
    return values


def check_path(name: str, value: Any) -> None:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise make_argument_error(name, value, "a path")


def parse_path(name: str, value: Any) -> Path:
    check_path(name, value)
    return Path(value)


def _add_article(type_name: str) -> str:
    return f"{'an' if type_name[0] in 'AEIOUaeiou' else 'a'} {type_name}"
