"""Gets both sides' outputs for a sample: the simulator's or a board's, and onnxruntime's."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import index

import numpy as np

from onnx2cann.caching import cached_property
from onnx2cann.compiler.compare.run.board import Board
from onnx2cann.compiler.compare.run.cache import cached
from onnx2cann.compiler.compare.run.frames import aipp_differences, for_the_oracle
from onnx2cann.compiler.compare.run.om_dump import OmDump
from onnx2cann.compiler.compare.run.oracle import OracleFailure, OracleLacksOperator
from onnx2cann.compiler.compare.run.reach import reach_of
from onnx2cann.compiler.compare.run.reference import Reference
from onnx2cann.compiler.compare.run.tail import Tail, tail_after
from onnx2cann.compiler.compare.run.tie_breaks import BorrowedRun, TieBreak, find_tie_breaks, run_borrowing, tensors_of
from onnx2cann.compiler.compare.settings import Settings
from onnx2cann.compiler.data.sample import Sample, random_sample, read_sample, with_frames_decoded
from onnx2cann.compiler.data.sets import Entry
from onnx2cann.compiler.data.windows import Corner
from onnx2cann.compiler.emit.runner_files import NO_INPUT_STEM
from onnx2cann.compiler.limits import require_memory
from onnx2cann.compiler.module import InputTypes, Module, Variant
from onnx2cann.compiler.options import Options
from onnx2cann.compiler.pipeline import import_graphs, lower_graphs
from onnx2cann.compiler.run.feeds import fit_feeds, match_feeds
from onnx2cann.compiler.run.simulate.machine import Machine, Simulator
from onnx2cann.errors import Error
from onnx2cann.lowering.ir.dtypes import widened
from onnx2cann.lowering.ir.sizes import Dim
from onnx2cann.lowering.ir.tensor import Array, TensorType
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import find_chip
from onnx2cann.passes.graph import Graph, Value
from onnx2cann.passes.precision.modes import find_mode
from onnx2cann.passes.read.load import ModelFile, ModelSource, load_model
from onnx2cann.passes.read.parse import node_names

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Run:
    """Both sides' outputs for one sample, with half precision widened."""

    inputs: Arrays
    got: Arrays
    want: Arrays
    frames: Arrays = field(default_factory=dict)  # the bytes that our side took in place of some inputs


class Runner:
    """Holds a model ready on both sides. A board's output files need no lowering, and then there is no `module`."""

    def __init__(self, model: ModelFile, settings: Settings, compiled: Module | None = None) -> None:
        """`compiled` is a program of the user's, which is judged as it is."""
        self.model, self.settings, self.compiled = model, settings, compiled
        self.chip, self.precision = find_chip(settings.options.soc), find_mode(settings.options.precision)
        self.board = Board(settings.against) if settings.against else None
        self.graphs = [] if compiled else import_graphs(model, settings.options)
        self.module: Module | None = None
        self._simulator: Simulator | None = None
        if compiled or self.board is None or self.board.has_dump:
            self._use(compiled or lower_graphs(self.graphs, settings.options))
        self.warnings: list[str] = self.module.warnings if self.module else self.graphs[0].notes
        self.input_types: InputTypes = compiled.input_types if compiled else [_types(g.inputs) for g in self.graphs]

        original = model if settings.reference is None else load_model(settings.reference)
        interface = compiled.routine if compiled else self.graphs[0]
        self.reference = Reference(original, list(interface.inputs), list(interface.outputs))
        self.lacking = reach_of(original, list(self.reference.outputs.values())).lacking
        self._can_run = not self.lacking or self._stop_where_the_oracle_does()
        self._tails: list[Tail | None] = []

        variants: Sequence[Variant | Graph] = compiled.variants if compiled else self.graphs
        self.preprocessing = settings.options.preprocessing
        own = [pixels for variant in variants for pixels in variant.pixels]
        self.pixel_inputs = [for_the_oracle(x, self.preprocessing, model, self.reference) for x in own]
        self.aipp_differences = aipp_differences(own, self.preprocessing, model)

    @cached_property
    def om_dump(self) -> OmDump | None:
        return OmDump(self.board.om_steps, self.model.proto.graph) if self.board and self.board.om_steps else None

    def with_options(self, options: Options) -> "Runner":
        """Returns a runner for another lowering of the same graphs, which shares the oracle."""
        other = copy.copy(self)
        other.settings = replace(self.settings, options=options)
        other._use(lower_graphs(self.graphs, options))
        return other

    def read(self, entry: Entry | None) -> Sample:
        """Reads a sample, and checks it against the inputs. None stands for random data, or a board's zeros."""
        if entry is not None:
            sample = read_sample(self.input_types, entry, self.preprocessing, self.pixel_inputs)
            fit_feeds(self.input_types, sample.window().program_feeds)
            return sample
        if self.module:
            require_memory(self.module.variants[0])
        sample = random_sample(self.input_types)
        if self.board:
            sample = Sample(NO_INPUT_STEM, NO_INPUT_STEM, {name: np.zeros_like(x) for name, x in sample.feeds.items()})
        return with_frames_decoded(sample, self.pixel_inputs)

    def wanted(self, sample: Sample) -> Arrays:
        """Returns the oracle's outputs for what is fed at once. Another thread may ask for them ahead of the run."""
        arrays = cached(self.settings.oracle_cache, sample.stem, lambda: [*self.oracle_outputs(sample.feeds).values()])
        return dict(zip(self.reference.outputs, arrays))

    def run(self, whole: Sample, corner: Corner | None = None, want: Arrays | None = None) -> Run:
        """Of a sample that is too large, this runs one window: by default the central one."""
        sample = whole.window(corner)
        want = want or self.wanted(sample)
        if not self._tails:
            cut = {theirs: want[ours] for ours, theirs in self.reference.outputs.items()}
            self._tails.append(tail_after(self.reference.model, cut))
        if self.board and whole.windows and self.board.has_outputs(whole.stem):
            got = self.board.windows_of_outputs(whole.stem, whole.windows, corner or whole.windows.central, want)
        elif self.board and not self.board.has_output_files and self.om_dump:
            if whole.windows:
                raise Error(f"a dump holds one window, but {whole.name} needs several", "give the board's own input")
            got = self.om_dump.outputs(want)
        else:
            got = self._own_outputs(sample, want)
        return Run(sample.feeds, _widened(got), _widened(want), sample.frames)

    def oracle_outputs(self, feeds: Arrays) -> Arrays:
        if not self._can_run:
            cause = f"onnxruntime has no {self.lacking[0]}, so there is nothing to compare with"
            raise OracleLacksOperator(cause, "give the model that it was made from with --reference")
        return self.reference.run(feeds)

    @property
    def tail(self) -> Tail | None:
        """What --out-nodes has removed. It is known after the first run, which shows the types at the cut."""
        return self._tails[0] if self._tails else None

    def finished(self, run: Run) -> Run:
        """Returns both sides' outputs after the removed tail."""
        assert self.tail is not None
        feeds, names = self.reference.own_feeds(run.inputs), self.reference.outputs
        want = self.tail.finish({names[name]: y for name, y in run.want.items()}, feeds)
        try:
            got = self.tail.finish({names[name]: y for name, y in run.got.items()}, feeds)
        except OracleFailure:  # the tail takes the oracle's outputs, so ours are at fault
            got = {name: np.empty(0) for name in want}
        return Run(run.inputs, _widened(got), _widened(want))

    def tie_breaks(self, feeds: Arrays) -> dict[Call, TieBreak]:
        if self.module is None or self.board or self.settings.reference is not None:
            return {}
        variant, _ = match_feeds(self.module, feeds)
        return find_tie_breaks(self.model, variant.routine)

    def run_borrowing(self, run: Run, margin: float) -> BorrowedRun | None:
        """Runs the simulator with the oracle's indices at near ties. Returns None if there are no such ties."""
        feeds = run.inputs | run.frames
        if self.module is None or not (tie_breaks := self.tie_breaks(feeds)):
            return None
        variant, _ = match_feeds(self.module, feeds)
        oracle = self.reference.tensors(tensors_of(tie_breaks.values()), run.inputs)
        borrowed = run_borrowing(variant, self.chip, feeds, tie_breaks, oracle, margin)
        return BorrowedRun(_widened(borrowed.outputs), borrowed.counts) if borrowed.counts else None

    def _use(self, module: Module) -> None:
        self.module, self._simulator = module, Simulator(module)

    def _stop_where_the_oracle_does(self) -> bool:
        """Cuts the model before the operators that onnxruntime lacks. Returns whether anything is left to compare."""
        if self.board or self.compiled or self.settings.reference is not None:
            return False
        outputs = reach_of(self.model, list(self.graphs[0].outputs)).outputs
        if not outputs:
            return False
        options = replace(self.settings.options, out_nodes=outputs)
        self.graphs = import_graphs(self.model, options)
        self._use(lower_graphs(self.graphs, options))
        self.input_types = [_types(graph.inputs) for graph in self.graphs]
        self.reference = Reference(self.model, list(self.graphs[0].inputs), outputs)
        return True

    def _own_outputs(self, sample: Sample, want: Arrays) -> Arrays:
        if self.board and (self.board.has_outputs(sample.stem) or not self.board.has_dump):
            shapes, _ = fit_feeds(self.input_types, sample.program_feeds)
            if self.compiled:
                types = {name: y.type for name, y in self.compiled.variants[shapes].routine.outputs.items()}
            else:
                types = _output_types(self.graphs[shapes], want)
            return self.board.outputs(sample.stem, types)
        assert self.module is not None and self._simulator is not None
        variant, feeds = match_feeds(self.module, sample.program_feeds)
        if self.board is None:
            return self._simulator.run(variant, feeds)
        machine = Machine(variant, self.chip)
        machine.load(feeds)
        for number, call in machine.outer_calls():
            self.board.stand_in(machine, number, call)
        return machine.outputs()


def runner_for_program(module: Module, source: ModelSource | None, settings: Settings) -> Runner:
    """A program that was loaded knows its model only by the names of its nodes."""
    options = Options(module.chip.name, module.precision, preprocessing=settings.options.preprocessing)
    settings = replace(settings, options=options)
    if source is not None:
        return Runner(load_model(source), settings, module)
    if settings.reference is None:
        raise Error("a compiled program does not hold its ONNX model", "give that model with --reference")
    model = load_model(settings.reference)
    is_its_own = set(node_names(model.proto.graph.node)) <= module.node_types.keys()
    return Runner(model, replace(settings, reference=None) if is_its_own else settings, module)


def _widened(arrays: Mapping[str, Array]) -> Arrays:
    return {name: widened(array) for name, array in arrays.items()}


def _type(value: Value) -> TensorType | None:
    if value.dtype is None or value.shape is None:
        return None
    return TensorType(value.dtype, tuple(n if isinstance(n, Dim) else index(n) for n in value.shape))


def _types(values: Mapping[str, Value]) -> dict[str, TensorType]:
    return {name: type for name, value in values.items() if (type := _type(value))}


def _output_types(graph: Graph, want: Arrays) -> dict[str, TensorType]:
    """Behind an operator that has no rule, an output is taken to be like the oracle's."""
    return {name: _type(y) or TensorType(want[name].dtype, want[name].shape) for name, y in graph.outputs.items()}
