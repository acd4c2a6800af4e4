"""The result of a comparison, as data and as files."""

import csv
import io
import math
import os
from dataclasses import asdict
from importlib import metadata
from typing import Any

from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.compare.comparison import Comparison
from onnx2cann.compiler.compare.layers import Layer, first_to_go_wrong
from onnx2cann.compiler.compare.oracle import ORACLE_VERSION
from onnx2cann.compiler.compare.page import render_page
from onnx2cann.compiler.files import write_text
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.errors import printable


class Report:
    """What `onnx2cann.compare` returns."""

    def __init__(self, comparison: Comparison, layers: list[Layer], culprit: Layer | None) -> None:
        self._comparison, self._layers, self._culprit = comparison, layers, culprit

    @property
    def passed(self) -> bool:
        return self._comparison.verdict.passed

    def to_dict(self) -> dict[str, Any]:
        """In JSON's types; a number that is not finite becomes "inf" or "nan"."""
        comparison = self._comparison
        judge, verdict, task = comparison.judge, comparison.verdict, comparison.task
        options = vars(comparison.options) | asdict(comparison.preprocessing)
        options.update(soc=judge.module.chip.name, precision=judge.module.precision)
        options.update(keep_dtype=read_keep_list(comparison.options.keep_dtype), task=comparison.asked_task)
        finding = {"summary": verdict.finding.summary, **verdict.finding.figures} if verdict.finding else {}
        content = {
            "passed": verdict.passed,
            "conclusive": not verdict.proves_nothing,
            "verdict": self._headline(),
            "faults": verdict.faults,
            "notes": verdict.notes,
            "first_wrong_layer": self._culprit and self._culprit["node"],
            "model": judge.model.label,
            "soc": judge.module.chip.name,
            "precision": judge.module.precision,
            "judged": f"the files in {judge.board.folder}" if judge.board else "the simulator",
            "warnings": judge.module.warnings,
            "options": {**options, "tolerance": comparison.standard.tolerance},
            "versions": {name: metadata.version(name) for name in ("onnx2cann", "onnx", "numpy")}
            | {"onnxruntime": ORACLE_VERSION},
            "task": {"name": task.name if task else "generic", **finding},
            "outputs": verdict.outputs,
            "samples": [
                {
                    "name": outcome.name,
                    "passed": own.passed,
                    "error": max(outcome.errors.values()),
                    "summary": own.finding.summary if own.finding else "",
                }
                for _, outcome, own in comparison.worst_first
            ],
            "skipped": [error.cause for error in comparison.skipped],
            "layers": self._layers,
        }
        return {key: _plain(item) for key, item in content.items()}

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """One page that needs no network."""
        write_text(as_path("path", path), render_page(self.to_dict(), self._comparison))

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """A row for each layer, with msprobe's metrics under its names."""
        text = io.StringIO()
        rows = [list(self._layers[0]), *(layer.values() for layer in self._layers)] if self._layers else []
        csv.writer(text).writerows(map(_cell, row) for row in rows)
        write_text(as_path("path", path), text.getvalue())

    def _headline(self) -> str:
        verdict, task = self._comparison.verdict, self._comparison.task
        if not verdict.passed:
            return f"FAIL: {verdict.faults[0]}"
        if verdict.proves_nothing:
            return f"PASS, but it proves little: {verdict.proves_nothing}. Compare on real data."
        results = {"detection": "boxes", "segmentation": "masks", "classification": "classes"}
        extent = f", as far as {stops[0]}" if (stops := self._comparison.judge.model.stops_before) else ""
        return f"PASS: the {results[task.name] if task else 'outputs'} match onnxruntime's{extent}"


def report_on(comparison: Comparison, with_msprobe: bool = True) -> Report:
    """msprobe's metrics take as long as all the rest, and the terminal does not show them."""
    layers, judge = comparison.layers(with_msprobe), comparison.judge
    if comparison.verdict.passed:
        return Report(comparison, layers, None)
    outputs = list(judge.module.routine.outputs)
    return Report(comparison, layers, first_to_go_wrong(judge.model, layers, outputs, comparison.standard.rounding))


def _plain(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple | range):
        return list(map(_plain, item))
    item = item.tolist() if hasattr(item, "tolist") else item
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item


def _cell(item: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(item, str | list):
        return item
    text = printable(" ".join(map(str, item)) if isinstance(item, list) else item)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
