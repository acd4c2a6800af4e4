"""Counts and lists for the sentences of a verdict."""

from collections.abc import Sequence

_MOST_LISTED = 12


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def listed(items: Sequence[object]) -> str:
    shown = ", ".join(map(str, items[:_MOST_LISTED]))
    return shown if len(items) <= _MOST_LISTED else f"{shown} and {len(items) - _MOST_LISTED} more"


def unseen_note(unseen: Sequence[int], classes: int, names: Sequence[str]) -> list[str]:
    """Returns a note on the classes that the data never showed, if there are any."""
    if not unseen:
        return []
    shown = [names[label] if label < len(names) else label for label in unseen]
    return [f"the data never shows {len(unseen)} of the {classes} classes, so they are not judged: {listed(shown)}"]
