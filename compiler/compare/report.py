"""The result of a comparison, as data and as files."""

import csv
import io
import json
import math
import os
import textwrap
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from onnx2cann.caching import cached_property
from onnx2cann.compiler.arguments import as_path
from onnx2cann.compiler.compare.comparison import Comparison, JudgedSample, Progress, silently
from onnx2cann.compiler.compare.explain.explanation import explain
from onnx2cann.compiler.compare.explain.summary import layers_summary
from onnx2cann.compiler.compare.next_step import next_step
from onnx2cann.compiler.compare.page import render_frame, render_page
from onnx2cann.compiler.compare.pictures import Pictures, draw_worst_samples
from onnx2cann.compiler.compare.run.oracle import ORACLE_VERSION
from onnx2cann.compiler.files import write_text, writing
from onnx2cann.compiler.keep_list import read_keep_list
from onnx2cann.compiler.options import INNER_OPTIONS
from onnx2cann.compiler.tasks.detection.labelled import MeanAveragePrecision
from onnx2cann.compiler.tasks.words import counted
from onnx2cann.errors import Error, printable

_REPR_WIDTH = 100


class Report:
    """What `onnx2cann.compare` returns."""

    def __init__(
        self,
        comparison: Comparison,
        *,
        require_conclusive: bool = False,
        with_msprobe: bool = True,
        layers: str = "always",
        progress: Progress = silently,
    ) -> None:
        """msprobe's metrics take as long as all the rest, and the terminal does not show them."""
        self._comparison, self._require_conclusive = comparison, require_conclusive
        self._explanation = explain(comparison, with_msprobe, layers, progress)
        self._content = self._gather()

    @property
    def status(self) -> str:
        """The verdict: "pass", "fail" or "inconclusive"."""
        return str(self._content["status"])

    @property
    def passed(self) -> bool:
        """Whether it did not fail. With `require_conclusive`, whether it passed."""
        return bool(self._content["passed"])

    def to_dict(self) -> dict[str, Any]:
        """Returns the report in JSON's types; a number that is not finite becomes "inf" or "nan"."""
        return {key: _plain(item) for key, item in self._content.items()}

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes one page that needs no network."""
        write_text(as_path("path", path), render_page(self._content, self._pictures))

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes a row for each layer, with msprobe's metrics under its names."""
        text, layers = io.StringIO(), self._explanation.layers
        rows = [list(layers[0]), *(layer.values() for layer in layers)] if layers else []
        csv.writer(text).writerows(map(_cell, row) for row in rows)
        write_text(as_path("path", path), text.getvalue())

    def __repr__(self) -> str:
        content = self._content
        subject = f"{content['model']} for {content['soc']} in {content['precision']}"
        subject += f", {counted(len(content['samples']), 'sample')}"
        return printable(
            f"<Report {textwrap.shorten(content['verdict'], _REPR_WIDTH, placeholder=' ...')} ({subject})>"
        )

    def _repr_html_(self) -> str:
        return render_frame(self._content, self._pictures)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what the report shows, and neither the model nor the samples."""
        return {"_content": self._content, "_explanation": self._explanation, "_pictures": self._pictures}

    @cached_property
    def _pictures(self) -> Pictures:
        return draw_worst_samples(self._comparison)

    def _gather(self) -> dict[str, Any]:
        comparison, explanation = self._comparison, self._explanation
        runner, verdict = comparison.runner, comparison.verdict
        tasks = [
            {"name": task.name, **({"summary": finding.summary, **finding.figures} if finding else {})}
            for task, finding in zip(comparison.decoding.tasks, verdict.findings)
        ]
        versions = {name: metadata.version(name) for name in ("onnx2cann", "onnx", "numpy")}
        content = {
            "status": verdict.status,
            "passed": verdict.status == "pass" if self._require_conclusive else verdict.status != "fail",
            "conclusive": not verdict.doubts,
            "verdict": self._headline(),
            "faults": verdict.faults,
            "doubts": verdict.doubts,
            "notes": [*explanation.notes, *verdict.notes],
            "next_step": next_step(comparison, explanation)._asdict(),
            "first_wrong_layer": explanation.culprit and explanation.culprit["node"],
            "model": runner.model.label,
            "soc": runner.chip.name,
            "precision": runner.precision,
            "judged": f"the files in {runner.board.folder}" if runner.board else "the simulator",
            "warnings": runner.warnings,
            "options": self._options(),
            "versions": versions | {"onnxruntime": ORACLE_VERSION},
            "task": tasks[0] if tasks else {"name": "generic"},
            "other_tasks": tasks[1:],
            "labelled": comparison.labelled and comparison.labelled.to_dict(),
            "outputs": [output._asdict() for output in verdict.outputs],
            "samples": [_sample_row(sample) for sample in comparison.worst_first],
            "skipped": [sample.cause for sample in comparison.unjudged],
            "layers_summary": layers_summary(comparison, explanation),
            "layers": explanation.layers,
        }
        return {key: _plain(item) for key, item in content.items()}

    def _headline(self) -> str:
        verdict, runner = self._comparison.verdict, self._comparison.runner
        if verdict.faults:
            return f"FAIL: {verdict.faults[0]}"
        if verdict.doubts:
            return f"INCONCLUSIVE: {verdict.doubts[0]}"
        results = " and ".join(dict.fromkeys(task.results for task in self._comparison.decoding.tasks))
        matches = "matches" if results == "text" else "match"
        headline = f"PASS: the {results or 'raw values'} {matches} onnxruntime's"
        if self._comparison.labelled and runner.settings.max_drop is not None:
            headline = f"PASS: {self._comparison.labelled.sentence}, where {runner.settings.max_drop:g} may be lost"
        elif runner.settings.reference is not None:
            headline += f" on {runner.reference.model.label}"
        if saturating := self._explanation.saturating:
            headline += f", although values leave float16's range and saturate in {counted(len(saturating), 'layer')}"
        return headline

    def _options(self) -> dict[str, Any]:
        runner = self._comparison.runner
        settings = runner.settings
        return {
            **{key: item for key, item in vars(settings.options).items() if key not in INNER_OPTIONS},
            **asdict(runner.preprocessing),
            **asdict(settings.thresholds),
            "soc": runner.chip.name,
            "precision": runner.precision,
            "keep_dtype": read_keep_list(settings.options.keep_dtype),
            "task": settings.task,
            "tolerance": self._comparison.standard.tolerance,
            "labels": settings.labels and str(settings.labels),
            "max_drop": settings.max_drop,
            "decoder": settings.decoder and settings.decoder.label,
            "reference": None if settings.reference is None else runner.reference.model.label,
        }


def write_coco_results(comparison: Comparison, path: Path) -> None:
    """Writes the program's boxes as COCO results, in each photo's own pixels."""
    labelled, grader = comparison.labelled, comparison.grader
    if not (labelled and grader and isinstance(labelled.metric, MeanAveragePrecision)):
        raise Error("there are no labelled boxes to save", "give --labels for a detector, or leave out --save-boxes")
    with writing(path) as file:
        file.write(b"[")
        for index, row in enumerate(labelled.metric.coco_results(labelled.grades, grader.categories.ids)):
            file.write(f"{',' if index else ''}\n{json.dumps(row)}".encode())
        file.write(b"\n]\n")


def _sample_row(sample: JudgedSample) -> dict[str, Any]:
    return {
        "name": sample.outcome.name,
        "status": sample.status,
        "passed": not sample.faults,
        "error": max(difference.channel_error for difference in sample.outcome.own.values()),
        "summary": sample.summary,
        "faults": sample.faults,
    }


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
