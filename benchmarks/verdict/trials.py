"""Gives each damaged set of outputs both a verdict and an independent measure."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.verdict.boxes import Detector
from benchmarks.verdict.damage import ANY_OUTPUT
from benchmarks.verdict.maps import Regressor
from benchmarks.verdict.masks import Segmenter
from benchmarks.verdict.text import Recogniser
from onnx2cann.compiler.compare.decode import choose_decoding
from onnx2cann.compiler.compare.run.runner import Run, Runner
from onnx2cann.compiler.compare.score.outcome import measure
from onnx2cann.compiler.compare.score.standard import standard_for
from onnx2cann.compiler.compare.score.verdict import judge_samples
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.compiler.options import Options
from onnx2cann.passes.pictures.preprocessing import Preprocessing
from onnx2cann.passes.read.load import load_model


@dataclass(frozen=True)
class Subject:
    model: Any
    kind: Detector | Segmenter | Recogniser | Regressor
    samples: Sequence[dict]
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    input_shapes: dict | None = None


class Trial(NamedTuple):
    kind: str
    damage: str
    strength: float
    harm: str  # by the independent measure: sound, grey or broken
    status: str
    reason: str

    @property
    def is_false_pass(self) -> bool:
        return self.harm == "broken" and self.status != "fail"

    @property
    def is_false_failure(self) -> bool:
        return self.harm == "sound" and self.status != "pass"


def trials(subject: Subject) -> Iterator[Trial]:
    """The damaged outputs are judged as a board's would be, with no flag that names the task."""
    with tempfile.TemporaryDirectory() as board:
        options = Options(input_shapes=subject.input_shapes, preprocessing=subject.preprocessing)
        runner = Runner(load_model(subject.model), Settings(options, against=Path(board)))
    feeds = [runner.read(Entry("", "", sources)).feeds for sources in subject.samples]
    want = [runner.oracle_outputs(inputs) for inputs in feeds]
    runs = [Run(inputs, outputs, outputs) for inputs, outputs in zip(feeds, want)]
    decoding, standard = choose_decoding(runner, runs[0]), standard_for(runner)
    for damage in [*ANY_OUTPUT, *subject.kind.damages()]:
        for strength in damage.strengths:
            with np.errstate(all="ignore"):
                got = damage.plant(want, strength)
                harm = subject.kind.harm(got, want)
            outcomes = [measure("sample", replace(run, got=ours), None, decoding) for run, ours in zip(runs, got)]
            verdict = judge_samples(outcomes, decoding, standard)
            reason = "; ".join(verdict.faults + verdict.doubts)
            yield Trial(type(subject.kind).__name__, damage.name, strength, harm, verdict.status, reason)
