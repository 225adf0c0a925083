"""A setting is a dataclass field, a flag (`--cache-mb`) and a variable (`MEMSHARD_CACHE_MB`).

A flag wins over a variable. Secrets have no flag, since other users can read a command line.
"""

import argparse
import dataclasses
import os
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from memshard.protos.errors import InvalidArgumentError

T = TypeVar("T")

Clock = Callable[[], float]
"""Seconds since the epoch, like `time.time`."""

HOUR_S = 3600
DAY_S = 24 * HOUR_S


def setting(default: T, help: str, *, secret: bool = False) -> T:
    """Declare a field of type str, int, float, bool or Path, optionally `| None`."""
    return dataclasses.field(
        default=default, repr=not secret, metadata={"help": help, "secret": secret}
    )


def add_flags(parser: argparse.ArgumentParser, settings: type[Any], title: str) -> None:
    fields = dataclasses.fields(settings)
    secrets = [
        f"{_variable(field.name)}: {field.metadata['help']}"
        for field in fields
        if field.metadata["secret"]
    ]
    group = parser.add_argument_group(title, " ".join(secrets) or None)
    for field in fields:
        if field.metadata["secret"]:
            continue
        shown = "" if field.default in (None, "") else f" (default: {field.default})"
        group.add_argument(
            _flag(field.name),
            action=argparse.BooleanOptionalAction if isinstance(field.default, bool) else "store",
            help=(field.metadata["help"] + shown).replace("%", "%%"),
        )


def load(settings: type[T], flags: argparse.Namespace | None = None) -> T:
    values = {}
    for name, kind in typing.get_type_hints(settings).items():
        given = getattr(flags, name, None)
        if given is None:
            given = os.environ.get(_variable(name))
        if given is None:
            continue
        try:
            values[name] = msgspec.convert(given, kind, strict=False, dec_hook=_to_path)
        except msgspec.ValidationError as error:
            raise InvalidArgumentError(f"{_flag(name)} / {_variable(name)}: {error}") from None
    return settings(**values)


def as_environment(*all_settings: Any) -> dict[str, str]:
    """The variables that give a child process these same settings."""
    return {
        _variable(name): str(value)
        for settings in all_settings
        for name, value in vars(settings).items()
        if value is not None
    }


def _to_path(_kind: type, text: Any) -> Path:
    return Path(text)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _variable(name: str) -> str:
    return "MEMSHARD_" + name.upper()
