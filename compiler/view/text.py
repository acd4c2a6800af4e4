"""A program as text: one call a line. The same program always prints the same bytes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from onnx2cann.compiler.module import Module, Variant
from onnx2cann.compiler.optimise.memory_plan import MemoryPlan
from onnx2cann.compiler.view.nodes import fate_sentences, matching_nodes, node_label
from onnx2cann.errors import printable
from onnx2cann.lowering.declare.l0 import Step, Unit
from onnx2cann.lowering.declare.parameters import Role
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.declare.standing import trial_of
from onnx2cann.lowering.estimate.cost import StepCost, estimate, estimate_calls
from onnx2cann.lowering.estimate.om import is_calibrated
from onnx2cann.lowering.ir.dtypes import short_name
from onnx2cann.lowering.ir.sizes import UNBOUNDED, Shape, Symbol, always_equal, same_shape
from onnx2cann.lowering.ir.tensor import Buffer, Storage, Tensor
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import Chip
from onnx2cann.passes.pictures import frame as frames
from onnx2cann.passes.pictures.pixel_input import PixelInput


def size_text(nbytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= scale:
            return f"{nbytes / scale:.1f} {unit}"
    return f"{nbytes:.0f} B"


def headline(module: Module) -> str:
    return (
        f"{len(module.node_types)} ONNX nodes -> {len(module.routine.calls)} calls for {module.chip.name} "
        f"({module.precision}), arena {size_text(module.arena_bytes)}, weights {size_text(module.weight_bytes)}"
    )


def shapes_text(variant: Variant) -> str:
    return ", ".join(f"{name}: {x.type}" for name, x in variant.routine.inputs.items())


def frame_lines(inputs: Sequence[PixelInput]) -> Iterator[str]:
    """Tells the application what to feed, and how to map boxes back."""
    for pixels in inputs:
        frame, (scales, offsets) = pixels.frame, pixels.scales_and_offsets
        line = f"'{printable(pixels.name)}' takes {frame.format} frames of {frames.size_text(frame.size)}"
        line += f", as uint8{list(pixels.bytes_shape)}"
        if set(scales) != {1} or any(offsets):
            formulas = [f"{axis} = ({axis}' - {o:g}) / {s:.6g}" for axis, s, o in zip("yx", scales, offsets)]
            line += f"; the model's x', y' are the frame's {formulas[1]}, {formulas[0]}".replace("- -", "+ ")
        yield line


def host_summary(module: Module) -> str:
    host_steps = sum(module.host_steps.values())
    waits = sum(module.synchronisations.values())
    return f"{host_steps} host steps, {waits} synchronisations" if host_steps or waits else ""


def time_text(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def om_text(module: Module, variant: Variant | None = None) -> str:
    basis = "fitted to published fp16 times" if is_calibrated(module.chip) else "uncalibrated for this chip"
    return f"estimated {time_text(module.om_seconds(variant))} as a fused .om ({basis})"


def summary(module: Module) -> Iterator[str]:
    costs = dict(zip(module.routine.calls, estimate_calls(module.routine, module.chip)))
    total = sum(cost.seconds for cost in costs.values())
    yield headline(module)
    if len(module.variants) > 1:
        shapes = printable(shapes_text(module.variants[0]))
        yield f"{len(module.variants)} sets of shapes share that arena; the calls and the times here are for {shapes}"
    yield from frame_lines(module.variants[0].pixels)
    yield f"estimated time {time_text(total)}: a roofline, not a measurement; aclnn chooses its own tiles on a device"
    yield f"estimated {sum(cost.launches for cost in costs.values()):,} kernel launches in a run"
    yield om_text(module)
    if host := host_summary(module):
        yield f"{host}; the estimate takes each size and step count at its bound, and leaves out the host's work"
    yield "\n calls  estimate  operator"
    for name, count in Counter(call.name for call in costs).most_common():
        seconds = sum(cost.seconds for call, cost in costs.items() if call.name == name)
        yield f"{count:6}  {seconds / total:8.1%}  {name}"
    yield "\n  estimate  bound by  costliest calls"
    for call in sorted(costs, key=lambda call: costs[call].seconds, reverse=True)[:5]:
        cost, nodes = costs[call], printable(", ".join(node_label(module, name) for name in call.nodes))
        yield f"{time_text(cost.seconds):>10}  {cost.bound:8}  {call.name} {nodes}"
    if module.chip.board:
        yield from _measured_summary(module, module.chip.board.label)


def _measured_summary(module: Module, board: str) -> Iterator[str]:
    calls = [call for call in module.routine.calls if not call.op.api.on_host]
    times = {call: seconds for call in calls if (seconds := module.measured_seconds(call)) is not None}
    total = time_text(sum(times.values()))
    yield f"\nmeasured {total} for {len(times)} of {len(calls)} calls, each on its own, on {printable(board)}"
    if times:
        yield "\n  measured    estimate  slowest calls"
    for call in sorted(times, key=lambda call: times[call], reverse=True)[:5]:
        estimated, nodes = estimate(call.op, module.chip).seconds, printable(", ".join(call.nodes))
        yield f"{time_text(times[call]):>10}  {time_text(estimated):>10}  {call.name} {nodes}"


def listing(module: Module, level: str = "aclnn", node: str = "") -> Iterator[str]:
    """Lists the calls; with `node`, only those of ONNX nodes whose name holds that text or matches it as a glob."""
    wanted = matching_nodes(module, node) if node else None
    for variant in module.variants:
        yield from map(printable, RoutineText(variant.routine, module.chip, variant.plan).lines(level, wanted))
        if wanted is None:
            continue
        for name, sentence in fate_sentences(module, variant).items():
            if name in wanted:
                yield printable(f"// {module.node_types[name]} {node_label(module, name)} {sentence}")


def chain_text(steps: Sequence[Step]) -> str:
    """Names the L0 steps of a call that has no kernel of its own. Returns "" for any other call."""
    without_repeats = [name for name, _ in groupby(step.name for step in steps)]
    is_only_chain = len(without_repeats) > 2 and all(step.compute for step in steps)
    return " -> ".join(without_repeats) if is_only_chain else ""


def step_cost_text(cost: StepCost) -> str:
    if cost.step.unit is Unit.NONE:
        return "no kernel"
    text = f"{cost.step.unit}, estimated {time_text(cost.seconds)}, bound by {cost.bound}; {cost.work:,} operations"
    text += f", {size_text(cost.bytes)} in {cost.memory}"
    if cost.step.launched_as not in ("", cost.step.name):
        text = f"kernel {cost.step.kernel}; {text}"
    if cost.tiling:
        text += f"; {cost.tiling}"
    elif cost.untileable:
        text += f"; no tiling: {cost.untileable}"
    return text


class RoutineText:
    def __init__(self, routine: Routine, chip: Chip, plan: MemoryPlan | None = None) -> None:
        self._routine, self._chip, self._plan = routine, chip, plan
        # The shape in which each buffer was last written whole. A read in that shape is shown by name alone.
        self._shapes: dict[Buffer, Shape] = {x.buffer: x.shape for x in routine.inputs.values()}

    def lines(self, level: str = "aclnn", nodes: set[str] | None = None) -> Iterator[str]:
        routine = self._routine
        arena = f" arena={self._plan.arena_bytes}" if self._plan else ""
        inputs = ", ".join(f"{self._operand(x)}: {x.type}" for x in routine.inputs.values())
        yield f"program({inputs}) chip={self._chip.name}{arena} {{"
        if nodes is None:
            yield from map(_size_line, routine.symbols())
        for call, depth in zip(routine.calls, routine.depths()):
            line = "  " * depth + self._call(call)  # also for a call that is left out, to record its shapes
            if nodes is not None and nodes.isdisjoint(call.nodes):
                continue
            yield line
            if call.note:
                yield f"      strategy: {call.note}"
            if level == "l0":
                costs = estimate(call.op, self._chip).steps
                steps = [cost.step for cost in costs]
                for cost in costs:
                    yield self._step(cost, steps)
            elif chain := chain_text(l0_chain(call.op, self._chip).steps):
                yield f"      {chain}"
        yield f"  return {', '.join(map(self._operand, routine.outputs.values()))}"
        yield "}"

    def _call(self, call: Call) -> str:
        statement = f"{call.name}({', '.join(self._arguments(call))})"
        outputs = call.op.outputs
        for y in outputs:
            if y.is_whole_buffer:
                self._shapes[y.buffer] = y.shape
        if outputs:
            results = ", ".join(map(self._operand, outputs))
            types = ", ".join(f"{y.type} at {self._place(y)}" for y in outputs)
            statement = f"{results} = {statement} : {types}"
        if call.op.synchronises:
            statement += " [sync]"
        if trial := trial_of(call.op, self._chip):
            if not trial.passed:
                statement += f" [{trial.symptom}]"
            elif trial.seconds is not None:
                statement += f" [measured {time_text(trial.seconds)}]"
        return f"  {statement}  // {', '.join(call.nodes)}"

    def _arguments(self, call: Call) -> Iterator[str]:
        """Yields the arguments that a call reads: tensors by position, and all else by name."""
        for parameter, argument in call.op.arguments:
            if parameter.role is Role.WRITTEN:
                continue
            text = argument_text(argument, self._operand)
            if parameter.holds_tensors and parameter.tensors(call.op):
                yield text
            else:
                yield f"{parameter.name}={text}"

    def _step(self, cost: StepCost, chain: Sequence[Step]) -> str:
        step = cost.step
        inputs = ", ".join(self._operand(x) if isinstance(x, Tensor) else f"${chain.index(x)}" for x in step.inputs)
        results = ", ".join(map(str, step.results))
        return f"      ${chain.index(step)} = {step.name}({inputs}) : {results}  // {step_cost_text(cost)}"

    def _operand(self, x: Tensor) -> str:
        """Names a tensor. A view shows how it differs from its buffer: %name[shape; strides]+offset."""
        if x.is_constant:
            return f"@{x.buffer.name}"
        if x.is_whole_buffer and same_shape(self._shapes.get(x.buffer, x.shape), x.shape):
            return f"%{x.buffer.name}"
        sigil = "@" if x.buffer.storage is Storage.WEIGHT else "%"
        layout = ",".join(map(str, x.shape))
        if not x.is_contiguous:
            layout += "; " + ",".join(map(str, x.strides))
        offset = "" if always_equal(x.offset, 0) else f"+{x.offset}"
        return f"{sigil}{x.buffer.name}[{layout}]{offset}"

    def _place(self, y: Tensor) -> str:
        if y.buffer.storage is not Storage.ARENA or self._plan is None:
            return y.buffer.storage.value
        return f"arena+{self._plan.offsets[y.buffer] + y.offset * y.dtype.itemsize}"


def _size_line(symbol: Symbol) -> str:
    formula = f" = {symbol.formula}" if symbol.function else ""
    comment = f"  // {bounds}" if (bounds := bounds_text(symbol)) else ""
    return f"  size {symbol.name}{formula}{comment}"


def bounds_text(symbol: Symbol) -> str:
    return f"{symbol.low} to {symbol.high}" if symbol.high - symbol.low < UNBOUNDED else ""


def _full_tensor_text(x: Tensor) -> str:
    text = f"{x.type} {x.format}"
    if not x.is_contiguous:
        text += f" strides {list(x.strides)}"
    if not always_equal(x.offset, 0):
        text += f" from element {x.offset}"
    return f"{text}, {x.buffer.storage} {x.buffer.name}"


def argument_text(argument: Any, tensor_text: Callable[[Tensor], str] = _full_tensor_text) -> str:
    if argument is None:
        return "null"
    if isinstance(argument, Tensor):
        return tensor_text(argument)
    if isinstance(argument, tuple):
        return f"[{','.join(argument_text(item, tensor_text) for item in argument)}]"
    if isinstance(argument, np.dtype):
        return short_name(argument)
    if isinstance(argument, float):
        return f"{argument:.7g}"
    if isinstance(argument, bool):
        return str(argument).lower()
    return repr(argument)
