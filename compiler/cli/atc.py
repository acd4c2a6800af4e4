"""The answers of `check --for atc` and `export`, for the terminal."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from onnx2cann.compiler.atc.export import SCRIPT_FILE, Export
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import MOST_CAUSES_SHOWN, Blocker, by_cause, printable

Row = Mapping[str, Any]
_NODES_SHOWN = 3
_PROMISE = (
    "This is what ATC's parser reads, by its source. Its later passes are closed, and may still refuse the model."
)


def atc_summary(answer: Row) -> str:
    effects = {
        effect: len({row["node"] for row in answer["nodes"] if row["effect"] == effect})
        for effect in ("refused", "silently changed", "unconfirmed")
    }
    found = ", ".join(f"{counted(count, 'node')} {effect}" for effect, count in effects.items() if count)
    if not answer["exports"]:
        blockers = counted(len(answer["blockers"]), "node")
        return f"ATC: {found or 'it may read this file'}; `export` is blocked by {blockers}"
    if not found:
        return "ATC: its parser reads this file exactly"
    left = len({row["node"] for row in answer["nodes"] if row["repair"] is None})
    return f"ATC: {found}; `export` repairs {f'all but {left}' if left else 'them all'}"


def show_examination(answer: Row) -> None:
    print(atc_summary(answer))
    for rows in _grouped(answer["nodes"], "effect", "reason", "repair"):
        first = rows[0]
        repair = f"export writes {first['repair']}" if first["repair"] else "export cannot repair it"
        _show(f"{first['effect']}: {first['reason']}", _nodes(rows), f"source: {first['source']}", repair)
    for cause in by_cause(Blocker(**blocker) for blocker in answer["blockers"])[:MOST_CAUSES_SHOWN]:
        _show(f"export is blocked by {cause.title}", *cause.details)
    print(f"\n{_PROMISE}")


def show_export(result: Export, folder: Path) -> None:
    print(printable(f"{folder}: {', '.join(result.files)}"))
    for rows in _grouped(result.changes, "reason", "repair"):
        fate = f"written as {rows[0]['repair']}" if rows[0]["repair"] else "left as it is, so check it on a board"
        _show(_nodes(rows), f"in ATC, {rows[0]['reason']}", fate)
    print()
    print(*(printable(f"note: {note}") for note in result.notes), _PROMISE, sep="\n")
    print(printable(f"Next, where the CANN toolkit is installed: sh {shlex.quote(str(folder / SCRIPT_FILE))}"))


def _grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return list(groups.values())


def _nodes(rows: list[Row]) -> str:
    nodes = list(dict.fromkeys(f"{row['op']} '{row['node']}'" for row in rows))
    named = ", ".join(nodes[:_NODES_SHOWN])
    return f"{named} and {len(nodes) - _NODES_SHOWN} more" if nodes[_NODES_SHOWN:] else named


def _show(title: str, *details: str) -> None:
    print(f"\n{printable(title)}", *map(printable, details), sep="\n    ")
