"""A comparison's report, for the terminal: the verdict first, then the little that matters."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from onnx2cann.compiler.cli.tables import print_table
from onnx2cann.errors import printable

_ROWS = 5


def show_progress(results: Iterable[Any], count: int) -> Iterable[Any]:
    """Counts the results as they pass: on one line of a terminal, or elsewhere on a new line for each tenth."""
    is_terminal = sys.stderr.isatty()
    for done, result in enumerate(results, start=1):
        completes_a_tenth = done * 10 // count > (done - 1) * 10 // count
        if count > 1 and (is_terminal or completes_a_tenth):
            end = "\r" if is_terminal and done < count else "\n"
            print(f"compared {done} of {count} samples", end=end, file=sys.stderr, flush=True)
        yield result


def show_report(report: dict[str, Any]) -> None:
    print(*map(printable, _summary(report)), sep="\n  ", end="\n\n")
    _show_outputs(report["outputs"])
    if len(report["samples"]) > 1:
        print()
        _show_worst_samples(report["samples"])
    if report["layers"]:
        print()
        _show_worst_layers(report["layers"], report["first_wrong_layer"])
    if not report["passed"] and report["precision"] != "origin":
        print("\n`onnx2cann tune` looks for layers to keep in float32.")


def _summary(report: dict[str, Any]) -> Iterator[str]:
    samples, task = report["samples"], report["task"]
    yield report["verdict"]
    for fault in report["faults"][1:]:  # the verdict names the first
        yield f"also: {fault}"
    if report["first_wrong_layer"]:
        yield f"first layer to go wrong: {report['first_wrong_layer']}"
    data = f"{len(samples)} samples" if len(samples) > 1 else samples[0]["name"]
    yield f"{report['judged']} for {report['soc']} in {report['precision']}, on {data}"
    if "summary" in task:
        yield f"{task['name']}: {task['summary']}"
    for note in report["notes"]:
        yield f"note: {note}"
    for cause in report["skipped"]:
        yield f"skipped: {cause}"


def _show_outputs(outputs: list[dict[str, Any]]) -> None:
    rows = [
        [output["name"], _figure(output["error"]), output["judged_by"], _mark(output["passed"])] for output in outputs
    ]
    print_table(["output", "worst channel", "judged by", ""], rows)


def _show_worst_samples(samples: list[dict[str, Any]]) -> None:
    rows = [
        [sample["name"], sample["summary"] or _figure(sample["error"]), _mark(sample["passed"])]
        for sample in samples[:_ROWS]
    ]
    print_table(["worst samples", "", ""], rows)


def _show_worst_layers(layers: list[dict[str, Any]], first_wrong: str | None) -> None:
    """Shows the first layer to go wrong and those that add most error, in the model's order."""

    def priority(index: int) -> tuple[bool, float]:
        return layers[index]["node"] == first_wrong, float(layers[index]["own_error"])

    worst = sorted(range(len(layers)), key=priority, reverse=True)[:_ROWS]
    count_keys = ["overflow", "underflow", "nan"]
    rows = []
    for index in sorted(worst):
        layer = layers[index]
        counts = [layer.get(key) for key in count_keys]
        rows.append([layer["node"], layer["dtype"], _figure(layer["own_error"]), _figure(layer["error"]), *counts])
    print_table(["layers that add most error", "type", "own", "accumulated", *count_keys], rows)


def _figure(error: float | str) -> str:
    return f"{float(error):.1e}"


def _mark(passed: bool) -> str:
    return "PASS" if passed else "FAIL"
