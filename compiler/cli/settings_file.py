"""The TOML file that holds the flags which people would retype for every command."""

import os
import shlex
import sys
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import typer

from onnx2cann.errors import Error, did_you_mean, printable

MAX_BYTES = 2**16
_PATHS = ("keep_dtype", "aipp", "board", "inputs", "labels")
_EXAMPLE = 'write a flag a line, as in soc = "Ascend310P3"'


def read_settings(path: Path, known: Collection[str]) -> dict[str, Any]:
    """Returns the values by the names of their parameters."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise Error(f"{path} is over {MAX_BYTES} bytes, so it is no settings file", _EXAMPLE)
        table = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}", "check the path of the settings file") from None
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8", "save it as UTF-8") from None
    except (ValueError, RecursionError) as problem:
        raise Error(
            f"{path} is not valid TOML: {problem}", f"{_EXAMPLE}, and a path with backslashes in single quotes"
        ) from None
    keys = {"input" if name == "inputs" else name.replace("_", "-"): name for name in known}
    settings = {}
    for key, value in table.items():
        if (name := keys.get(key.replace("_", "-"))) is None:
            nearest = did_you_mean(key.removesuffix("_version").removesuffix("_mode"), keys)
            next_step = nearest if nearest.startswith("did") else f"type it on the command line, or {_EXAMPLE}"
            raise Error(f"{path}: '{key}' is not a flag that a settings file can hold", next_step)
        if name in settings:
            raise Error(f"{path}: '{key}' is given twice", "keep one of them")
        settings[name] = value
    return settings


def as_flag_values(ctx: typer.Context, path: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Converts the settings as if they had been typed, and says on standard error which they are."""
    values: dict[str, Any] = {}
    shown = []
    for parameter in ctx.command.params:
        if (name := parameter.name or "") not in settings:
            continue
        flag, value = parameter.opts[0], settings[name]
        if getattr(parameter, "is_flag", False):
            if not isinstance(value, bool):
                raise Error(f"{path}: {flag[2:]} is true or false", "leave out the quotes")
            values[name] = value
            shown += [flag] if value else parameter.secondary_opts
            continue
        is_list = parameter.multiple and isinstance(value, list) and all(isinstance(item, str) for item in value)
        texts = [_as_text(path, flag, item) for item in (value if is_list else [value])]
        if name in _PATHS:
            texts = [_beside(path, text, may_be_named=name == "inputs") for text in texts]
        try:
            value = parameter.process_value(ctx, texts if parameter.multiple else texts[0])
        except typer.BadParameter as problem:
            raise Error(f"{path}: {flag[2:]}: {problem.message}", "correct it") from None
        if name in _PATHS and name != "inputs":  # older typers leave a path as text
            value = list(map(Path, texts)) if parameter.multiple else Path(texts[0])
        values[name] = list(value) if parameter.multiple else value
        shown += [word for text in texts for word in (flag, text)]
    if shown:
        print(printable(f"from {path}: {shlex.join(shown)}"), file=sys.stderr)
    return values


def _as_text(path: Path, flag: str, value: object) -> str:
    """A list of numbers is joined as a flag takes it: 1,2,4, or 416,416;640,640."""
    if isinstance(value, list) and value:
        rows = value if all(isinstance(item, list) for item in value) else [value]
        if all(isinstance(item, int | float) and not isinstance(item, bool) for row in rows for item in row):
            return ";".join(",".join(map(str, row)) for row in rows)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and "\0" not in str(value):
        return str(value)
    raise Error(f"{path}: {flag[2:]} cannot be {value!r:.60}", "give it as you would type it, in quotes")


def _beside(path: Path, text: str, *, may_be_named: bool) -> str:
    """A path counts from the settings file's folder."""
    if any(character < " " for character in text):
        raise Error(f"{path}: the path {text!r:.60} holds a control character", "put backslashes in single quotes")
    name, mark, own = text.partition("=")
    if may_be_named and mark and not os.path.exists(path.parent / text):
        return f"{name}={path.parent / os.path.expanduser(own)}"
    return str(path.parent / os.path.expanduser(text))
