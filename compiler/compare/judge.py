"""Runs one sample on both sides and measures the difference. A judge can be sent to another process."""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from onnx2cann.compiler.compare.board import Board
from onnx2cann.compiler.compare.choices import Choice, find_choices
from onnx2cann.compiler.compare.metrics import channel_error
from onnx2cann.compiler.compare.oracle import Oracle
from onnx2cann.compiler.compare.reach import within_reach
from onnx2cann.compiler.compare.tasks.base import Task
from onnx2cann.compiler.data.images import Preprocessing
from onnx2cann.compiler.data.sample import Sample, read_sample
from onnx2cann.compiler.data.sets import Sources
from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import build
from onnx2cann.compiler.run.feeds import match_feeds
from onnx2cann.compiler.run.simulate.machine import Machine, Simulator
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import BF16, F16, widened
from onnx2cann.lowering.ir.tensor import Array
from onnx2cann.lowering.ops.cube import CubeOp
from onnx2cann.lowering.routine import Call
from onnx2cann.passes.read.load import ModelFile, ModelSource, load_model


@dataclass(frozen=True)
class Standard:
    """What rounding may cost."""

    tolerance: float  # of an output, channel by channel
    rounding: float  # of one layer, and between values that count as tied
    exact: bool = False  # whether raw values must agree even if the task is served


@dataclass(frozen=True)
class Run:
    got: dict[str, Array]
    want: dict[str, Array]
    ties: dict[str, int]  # by node


@dataclass(frozen=True)
class Outcome:
    """One sample's measurements, by output name."""

    name: str
    errors: dict[str, float]
    rest_error: float  # of the part of the task's output that the task leaves out
    not_finite: dict[str, int]
    constant: bool
    ties: dict[str, int]
    measurement: Any


class Judge:
    def __init__(self, model: ModelFile, module: Module, against: Path | None = None) -> None:
        self.model, self.module = model, module
        self.board = Board(against) if against else None
        if against and model.stops_before:
            cause = f"onnxruntime has no {model.stops_before[0]}, so it cannot judge a board's run of the whole model"
            raise Error(cause, "compare the board's outputs with those of `onnx2cann run`")
        self.choices: dict[Call, Choice] = {}
        for variant in module.variants:
            self.choices |= find_choices(model, variant.routine)
        self._simulator = Simulator(module)

    @cached_property
    def standard(self) -> Standard:
        routine, chip = self.module.routine, self.module.chip
        types = {buffer.dtype for buffer in routine.buffers()}
        rounds = (isinstance(call.op, CubeOp) and call.op.rounds_operands(chip) for call in routine.calls)
        if BF16 in types:
            return Standard(0.05, 0.04)
        return Standard(0.05, 0.005) if self.board or F16 in types or any(rounds) else Standard(1e-3, 1e-4, True)

    @cached_property
    def oracle(self) -> Oracle:
        chosen = [name for choice in self.choices.values() for name in (choice.values, choice.indices)]
        return Oracle(self.model, list(dict.fromkeys([*self.module.routine.outputs, *chosen])))

    def run(self, sample: Sample) -> Run:
        variant, feeds = match_feeds(self.module, sample.feeds)
        oracle = self.oracle.run(feeds)
        ties: dict[str, int] = {}
        if self.board and (self.board.has_outputs(sample.stem) or not self.board.has_dump):
            got = self.board.outputs(sample.stem, variant.routine)
        elif self.board or self.choices:
            got = self._run_call_by_call(variant, feeds, oracle, ties)
        else:
            got = self._simulator.run(variant, feeds)
        return Run({name: widened(y) for name, y in got.items()}, {name: widened(oracle[name]) for name in got}, ties)

    def _run_call_by_call(
        self, variant: Variant, feeds: Mapping[str, Array], oracle: Mapping[str, Array], ties: dict[str, int]
    ) -> dict[str, Array]:
        machine = Machine(variant, self.module.chip)
        machine.load(feeds)
        for number, call in machine.outer_calls():
            if self.board:
                self.board.stand_in(machine, number, call)
                continue
            machine.execute(call)
            choice = self.choices.get(call)
            if choice and (count := choice.follow(machine.view(choice.tensor), oracle, self.standard.rounding)):
                ties[choice.node] = ties.get(choice.node, 0) + count
        return machine.outputs()


def _count_not_finite(got: Array, want: Array) -> int:
    """An infinity that the oracle has too is a result."""
    return int((np.isnan(got) | (np.isinf(got) & (got != want if got.shape == want.shape else True))).sum())


def measure(name: str, run: Run, task: Task | None) -> Outcome:
    got, want = run.got, run.want
    not_finite = {key: _count_not_finite(y, want[key]) for key, y in got.items()}
    errors = {key: channel_error(got[key], want[key]) for key in got}
    constant = all(not y.size or (y.size > 1 and y.min() == y.max()) for y in want.values())
    if task is None or not task.fits(got, want):
        return Outcome(name, errors, math.inf, not_finite, constant, run.ties, None)
    aligned = got | dict(task.align(got, want))
    errors.update((key, channel_error(aligned[key], want[key])) for key in task.outputs)
    measurement = task.measure(task.select(got), task.select(want))
    return Outcome(name, errors, task.rest_error(aligned, want), not_finite, constant, run.ties, measurement)


def try_sample(judge: Judge, sources: Sources, preprocessing: Preprocessing) -> Sample | Error:
    """The sample; or why it must be skipped, if its files or the board's for it are unreadable."""
    try:
        sample = read_sample(judge.module, sources, preprocessing)
        if judge.board and not judge.board.has_dump:
            judge.board.outputs(sample.stem, match_feeds(judge.module, sample.feeds)[0].routine)
    except Error as error:
        return error
    return sample


@dataclass(frozen=True)
class RemoteJudge:
    """Compiles the model once in each process that it reaches."""

    model: ModelSource
    options: Options
    against: Path | None
    preprocessing: Preprocessing
    task: Task | None
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, sources: Sources) -> Outcome | Error:
        if (judge := _REMOTE.get(self.key)) is None:
            model = within_reach(load_model(self.model))
            _REMOTE.clear()
            judge = _REMOTE[self.key] = Judge(model, build(model, self.options), self.against)
        sample = try_sample(judge, sources, self.preprocessing)
        return sample if isinstance(sample, Error) else measure(sample.name, judge.run(sample), self.task)


_REMOTE: dict[str, Judge] = {}
