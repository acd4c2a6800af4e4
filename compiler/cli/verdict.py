"""A comparison's report, for the terminal: the verdict first, then the little that matters."""

import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from onnx2cann.compiler.cli.tables import print_table
from onnx2cann.compiler.compare.page import worst_layers
from onnx2cann.errors import printable

_ROWS = 5
_QUIET_SECONDS, _TERMINAL_SECONDS, _LOG_SECONDS = 1, 0.2, 5

Row = dict[str, Any]


def show_progress(results: Iterable[Any], total: int | None, counted: str = "samples") -> Iterable[Any]:
    """Says nothing of quick work. A terminal gets one line that changes, and a log a line now and then."""
    on_terminal, line = sys.stderr.isatty(), ""
    due = time.monotonic() + _QUIET_SECONDS
    for done, result in enumerate(results, start=1):
        if time.monotonic() >= due:
            line = f"done with {done}{f' of {total}' if total else ''} {counted}"
            print(line, end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)
            due = time.monotonic() + (_TERMINAL_SECONDS if on_terminal else _LOG_SECONDS)
        yield result
    if line and on_terminal:
        print(" " * len(line), end="\r", file=sys.stderr)


def show_report(report: dict[str, Any]) -> None:
    print(*map(printable, heading(report)), sep="\n  ")
    if report["outputs"]:
        _show_outputs(report["outputs"])
    if report["samples"][1:]:
        _show_samples(report["samples"])
    if report["layers"]:
        _show_layers(report)
        if not report["first_wrong_layer"]:
            print(printable(report["layers_summary"]))


def show_next_step(report: dict[str, Any]) -> None:
    step = report["next_step"]
    print(f"\nNext: {printable(step['reason'])}")
    if step["command"]:
        print(f"  {printable(step['command'])}")


def heading(report: dict[str, Any]) -> list[str]:
    samples, skipped = report["samples"], report["skipped"]
    lines = [report["verdict"]]
    lines += [f"also: {reason}" for reason in (*report["faults"], *report["doubts"])[1:]]
    if culprit := report["first_wrong_layer"]:
        lines.append(f"first layer to go wrong: {culprit}")
    if samples:
        data = f"{len(samples)} samples" if samples[1:] else samples[0]["name"]
        lines.append(f"{report['judged']} for {report['soc']} in {report['precision']}, on {data}")
    tasks = (report["task"], *report["other_tasks"])
    lines += [f"{task['name']}: {task['summary']}" for task in tasks if "summary" in task]
    if report["labelled"]:
        lines += _labelled(report["labelled"])
    lines += [f"note: {note}" for note in report["notes"]]
    lines += [f"not judged: {cause}" for cause in skipped[:_ROWS]]
    if skipped[_ROWS:]:
        lines.append(f"not judged: {len(skipped) - _ROWS} more, which --json lists")
    return lines


def _labelled(labelled: Row) -> list[str]:
    def change(row: Row) -> str:
        return f"{float(row['reference']):.4f} -> {float(row['compiled']):.4f}"

    low, high = map(float, labelled["interval"])
    drop = f"drop {float(labelled['drop']):.4f} (95% interval {low:.4f} to {high:.4f})"
    others = [f"{name} {change(row)}" for name, row in labelled["other_metrics"].items()]
    lines = ["; ".join([f"labels: {labelled['metric']} {change(labelled)}, {drop}", *others])]
    if losing := [f"{row['name']} {change(row)}" for row in labelled["classes"][:3] if row["drop"] >= 5e-5]:
        lines.append(f"classes that lose most: {', '.join(losing)}")
    return lines


def _show_outputs(outputs: Sequence[Row]) -> None:
    """An error that does not count for an output says nothing about it, and is left out."""
    channels = [_figure(y["error"]) if y["is_raw"] else "" for y in outputs]
    wholes = ["" if y["overall_error"] is None else _figure(y["overall_error"]) for y in outputs]
    channel_header = "worst channel" if any(channels) else ""
    whole_header = "as a whole" if any(wholes) else ""
    headers = ["output", "judged by", "", channel_header, whole_header]
    print()
    print_table(headers, ([y["name"], y["judged_by"], _mark(y), *both] for y, *both in zip(outputs, channels, wholes)))


def _show_samples(samples: Sequence[Row]) -> None:
    print()
    rows = []
    for sample in samples[:_ROWS]:
        text = sample["faults"][0] if sample["faults"] else sample["summary"] or _figure(sample["error"])
        rows.append([sample["name"], text, _mark(sample)])
    print_table(["samples that differ most", "", ""], rows)


def _show_layers(report: dict[str, Any]) -> None:
    shown = [report["layers"][position] for position in sorted(worst_layers(report))]
    counts = ["overflow", "underflow", "nan"]
    print()
    print_table(
        ["layers that add most error", "type", "own", "accumulated", *counts],
        ([x["node"], x["dtype"], _figure(x["own_error"]), _figure(x["error"]), *map(x.get, counts)] for x in shown),
    )


def _figure(error: float | str) -> str:
    """Rounded as in the verdict's sentences."""
    return f"{float(error):.2g}"


def _mark(row: Row) -> str:
    """Only the headline says PASS, since no part passes by itself."""
    return "" if row["passed"] else "FAIL"
