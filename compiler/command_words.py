"""Words of the commands that are printed as next steps."""

import os
from pathlib import Path

SETTINGS_FILE = Path("onnx2cann.toml")


def flag(name: str, value: object) -> list[str]:
    """Returns nothing for a value that is not given. One with a leading dash is joined to its flag."""
    if value is None or value == "":
        return []
    return [f"{name}={value}"] if str(value).startswith("-") else [name, str(value)]


def path_word(path: str | os.PathLike[str]) -> str:
    """Returns a path that cannot be taken for a flag."""
    text = os.fspath(path)
    return os.path.join(os.curdir, text) if text.startswith("-") else text


def without_settings() -> list[str]:
    """For a command that spells all its flags. The settings file could add others, which were never judged."""
    return ["--no-settings"] if SETTINGS_FILE.exists() else []
