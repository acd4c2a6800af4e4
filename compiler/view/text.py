"""A program as text: one call a line. The same program always prints the same bytes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any

import numpy as np

from onnx2cann.compiler.module import Module
from onnx2cann.compiler.optimise.memory_plan import MemoryPlan
from onnx2cann.errors import Error, did_you_mean, printable
from onnx2cann.lowering.declare.l0 import Step, Unit
from onnx2cann.lowering.declare.parameters import Role
from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.estimate.cost import StepCost, estimate
from onnx2cann.lowering.ir.dtypes import short_name
from onnx2cann.lowering.ir.sizes import UNBOUNDED, Symbol
from onnx2cann.lowering.ir.tensor import Buffer, Shape, Storage, Tensor
from onnx2cann.lowering.routine import Call, Routine
from onnx2cann.lowering.target.chips import Chip

NO_CALL = "needs no call: it is a view, was folded into a constant or a buffer, or is unused"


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


def host_summary(module: Module) -> str:
    steps, waits = sum(module.host_steps.values()), sum(module.synchronisations.values())
    return f"{steps} host steps, {waits} synchronisations" if steps or waits else ""


def time_text(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def summary(module: Module) -> Iterator[str]:
    costs = {call: estimate(call.op, module.chip) for call in module.routine.calls}
    total = sum(cost.seconds for cost in costs.values())
    yield headline(module)
    yield f"estimated time {time_text(total)}: a roofline, not a measurement; aclnn chooses its own tiles on a device"
    if steps := host_summary(module):
        yield f"{steps}; the estimate takes each size at its bound and each call once, and leaves out the host's work"
    yield "\n calls  estimate  operator"
    for name, count in Counter(call.name for call in costs).most_common():
        yield f"{count:6}  {sum(costs[call].seconds for call in costs if call.name == name) / total:8.1%}  {name}"
    yield "\n  estimate  bound by  costliest calls"
    for call in sorted(costs, key=lambda call: -costs[call].seconds)[:5]:
        cost, nodes = costs[call], printable(", ".join(call.nodes))
        yield f"{time_text(cost.seconds):>10}  {cost.bound:8}  {call.name} {nodes}"


def listing(module: Module, level: str = "aclnn", node: str = "") -> Iterator[str]:
    """`node` keeps only the calls of ONNX nodes whose name holds that text, or matches it as a glob."""
    wanted = {name for name in module.node_types if node in name or fnmatchcase(name, node)}
    if node and not wanted:
        raise Error(f"no node's name matches '{node}'", did_you_mean(node, module.node_types))
    for variant in module.variants:
        lines = RoutineText(variant.routine, module.chip, variant.plan).lines(level, wanted if node else None)
        yield from map(printable, lines)
    called = {name for variant in module.variants for call in variant.routine.calls for name in call.nodes}
    for name in (name for name in module.node_types if node and name in wanted and name not in called):
        yield printable(f"// {module.node_types[name]} {name} {NO_CALL}")


def chain_text(steps: Sequence[Step]) -> str:
    """The steps of a call that has no kernel of its own and is nothing but its chain; otherwise empty."""
    is_only_chain = len(steps) > 2 and all(step.compute for step in steps)
    return " -> ".join(name for name, _ in groupby(step.name for step in steps)) if is_only_chain else ""


def step_cost_text(cost: StepCost) -> str:
    if cost.step.unit is Unit.NONE:
        return "no kernel"
    text = f"{cost.step.unit}, estimated {time_text(cost.seconds)}, bound by {cost.bound}; {cost.work:,} operations"
    tiling = cost.tiling or (cost.untileable and f"no tiling: {cost.untileable}")
    return f"{text}, {size_text(cost.bytes)} in {cost.memory}" + (f"; {tiling}" if tiling else "")


class RoutineText:
    def __init__(self, routine: Routine, chip: Chip, plan: MemoryPlan | None = None) -> None:
        self._routine, self._chip, self._plan = routine, chip, plan
        self._shapes: dict[Buffer, Shape] = {x.buffer: x.shape for x in routine.inputs.values()}

    def lines(self, level: str = "aclnn", nodes: set[str] | None = None) -> Iterator[str]:
        routine, arena = self._routine, f" arena={self._plan.arena_bytes}" if self._plan else ""
        inputs = ", ".join(f"{self._operand(x)}: {x.type}" for x in routine.inputs.values())
        yield f"program({inputs}) chip={self._chip.name}{arena} {{"
        if nodes is None:
            yield from map(_size_line, routine.symbols())
        for call, depth in zip(routine.calls, routine.depths()):
            line = "  " * depth + self._call(call)
            if nodes is not None and nodes.isdisjoint(call.nodes):
                continue
            yield line
            if call.note:
                yield f"      strategy: {call.note}"
            if level == "l0":
                costs = estimate(call.op, self._chip).steps
                yield from (self._step(cost, [other.step for other in costs]) for cost in costs)
            elif chain := chain_text(l0_chain(call.op, self._chip).steps):
                yield f"      {chain}"
        yield f"  return {', '.join(map(self._operand, routine.outputs.values()))}"
        yield "}"

    def _call(self, call: Call) -> str:
        arguments = ", ".join(
            f"{p.name}=" * (not (p.holds_tensors and argument)) + argument_text(argument, self._operand)
            for p, argument in call.op.arguments
            if p.role is not Role.WRITTEN
        )
        outputs = call.op.outputs
        self._shapes.update((y.buffer, y.shape) for y in outputs if y.is_whole_buffer)
        results = ", ".join(map(self._operand, outputs))
        types = ", ".join(f"{y.type} at {self._place(y)}" for y in outputs)
        statement = f"{results} = {call.name}({arguments}) : {types}" if outputs else f"{call.name}({arguments})"
        return f"  {statement}{' [sync]' * call.op.synchronises}  // {', '.join(call.nodes)}"

    def _step(self, cost: StepCost, chain: Sequence[Step]) -> str:
        step = cost.step
        inputs = ", ".join(self._operand(x) if isinstance(x, Tensor) else f"${chain.index(x)}" for x in step.inputs)
        results = ", ".join(map(str, step.results))
        return f"      ${chain.index(step)} = {step.name}({inputs}) : {results}  // {step_cost_text(cost)}"

    def _operand(self, x: Tensor) -> str:
        """A view shows how it differs from its buffer: %name[shape; strides]+offset."""
        if x.is_constant:
            return f"@{x.buffer.name}"
        if x.is_whole_buffer and self._shapes.get(x.buffer, x.shape) == x.shape:
            return f"%{x.buffer.name}"
        strides = "" if x.is_contiguous else f"; {','.join(map(str, x.strides))}"
        sigil = "@" if x.buffer.storage is Storage.WEIGHT else "%"
        return f"{sigil}{x.buffer.name}[{','.join(map(str, x.shape))}{strides}]{f'+{x.offset}' if x.offset else ''}"

    def _place(self, y: Tensor) -> str:
        if y.buffer.storage is not Storage.ARENA or self._plan is None:
            return y.buffer.storage.value
        return f"arena+{self._plan.offsets[y.buffer] + y.offset * y.dtype.itemsize}"


def _size_line(symbol: Symbol) -> str:
    formula = f" = {symbol.formula}" if symbol.function else ""
    bounds = f"  // {symbol.low} to {symbol.high}" if symbol.high - symbol.low < UNBOUNDED else ""
    return f"  size {symbol.name}{formula}{bounds}"


def argument_text(argument: Any, tensor_text: Callable[[Tensor], str] | None = None) -> str:
    """Without `tensor_text`, a tensor is spelled out in full."""
    if isinstance(argument, Tensor):
        x = argument
        view = f" strides {list(x.strides)}" * (not x.is_contiguous) + f" from element {x.offset}" * bool(x.offset)
        return tensor_text(x) if tensor_text else f"{x.type} {x.format}{view}, {x.buffer.storage} {x.buffer.name}"
    if isinstance(argument, tuple):
        return f"[{','.join(argument_text(item, tensor_text) for item in argument)}]"
    if isinstance(argument, np.dtype):
        return short_name(argument)
    if isinstance(argument, float):
        return f"{argument:.7g}"
    return "null" if argument is None else str(argument).lower() if isinstance(argument, bool) else repr(argument)
