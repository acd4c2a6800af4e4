"""Turns a function that takes groups of flags into one that typer can call."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from typer import Context

from onnx2cann.compiler.cli.flags import SETTINGS_FLAGS, names_of
from onnx2cann.compiler.cli.settings_in_force import settings_in_force


def wired(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each dataclass parameter as flags. A command that takes a model reads the settings."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}
    flags = [p for name, p in parameters.items() if name not in groups]
    flags += [p for group in groups.values() for p in inspect.signature(group).parameters.values()]
    takes_settings = "model" in parameters
    if takes_settings:
        flags.append(inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=Context))
    else:
        flags = [flag for flag in flags if flag.name not in SETTINGS_FLAGS]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        if takes_settings:
            values |= settings_in_force(values.pop("ctx"), values)
        for name, group in groups.items():
            values[name] = group(**{key: values.pop(key) for key in names_of(group) & values.keys()})
        command(**values)

    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    vars(run)["__signature__"] = inspect.Signature(flags)
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run
