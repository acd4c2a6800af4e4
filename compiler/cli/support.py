"""The answer of `check`, for the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnx2cann.compiler.cli.tables import print_table
from onnx2cann.compiler.tasks.words import listed
from onnx2cann.errors import MOST_CAUSES_SHOWN, Blocker, by_cause, printable
from onnx2cann.lowering.declare.standing import State


class _Note(NamedTuple):
    title: str
    details: tuple[str, ...] = ()


def show_support(rows: list[dict[str, Any]]) -> None:
    headers = ["family", "chip", "compiles", "calls", "broken", "doubtful", "unlisted", "blocked by", "what to do"]
    print_table(headers, map(_cells, rows))
    families_of: dict[_Note, list[str]] = defaultdict(list)  # a note that families share is shown once
    for row in rows:
        for note in _notes(row):
            families_of[note].append(row["family"])
    if families_of:
        print()
    for note, families in families_of.items():
        print(f"{', '.join(families)}: {printable(note.title)}", *map(printable, note.details), sep="\n    ")
    if any(row["unlisted"] for row in rows):
        print("\nUnlisted calls are missing from the vendor's support table, but nothing in its source refuses them.")


def _cells(row: dict[str, Any]) -> list[object]:
    blockers = row["blockers"]
    return [
        row["family"],
        row["soc"],
        "yes" if row["compiles"] else "no",
        "-" if blockers else row["calls"],
        _calls_in(row, State.FAILED, State.BROKEN) or "-",
        _calls_in(row, State.DOUBTFUL) or "-",
        sum(row["unlisted"].values()) or "-",
        _counted(Counter(blocker["op"] for blocker in blockers)) or "-",
        _advice(row),
    ]


def _calls_in(row: dict[str, Any], *states: State) -> int:
    return sum(doubt["count"] for doubt in row["doubts"] if doubt["state"] in states)


def _advice(row: dict[str, Any]) -> str:
    if row["blockers"]:
        return str(row["blockers"][0]["help"])
    advice = []
    if row["doubts"]:
        advice.append("confirm on a board with runner --probe")
    if row["caveats"]:
        advice.append("run compare")
    return "; ".join(advice) or "-"


def _notes(row: dict[str, Any]) -> Iterator[_Note]:
    """Yields the doubts, worst first, and then all else."""
    for doubt in row["doubts"]:
        if doubt["state"] != State.UNLISTED:
            title = f"{doubt['state']}: {doubt['op']} ({doubt['count']}) {doubt['reason']}"
            yield _Note(title, (f"at {listed(doubt['nodes'])}", f"source: {doubt['source']}"))
    if row["unlisted"]:
        yield _Note(f"unlisted: {_counted(row['unlisted'])}")
    if row["ai_cpu"]:
        yield _Note(f"slow, on the AI CPU: {_counted(row['ai_cpu'])}")
    yield from _host_notes(row["host_steps"])
    for caveat in (*row["notes"], *row["caveats"]):
        yield _Note(caveat)
    causes = by_cause(Blocker(**blocker) for blocker in row["blockers"])
    yield from (_Note(*cause) for cause in causes[:MOST_CAUSES_SHOWN])
    if hidden := causes[MOST_CAUSES_SHOWN:]:
        yield _Note(f"{len(hidden)} more causes, which --format json lists")


def _host_notes(host_steps: list[dict[str, Any]]) -> Iterator[_Note]:
    nodes_of: dict[str, list[str]] = defaultdict(list)
    for host_step in host_steps:
        label = host_step["op"]
        if host_step["synchronises"]:
            label += ", which waits for the device"
        nodes_of[label].append(host_step["node"])
    for label, nodes in nodes_of.items():
        yield _Note(f"{len(nodes)} x {label}", (f"at {listed(list(dict.fromkeys(nodes)))}",))


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.items())
