"""What a lowering rule builds with. Every call is checked against the chip as it is made."""

import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import numpy.typing as npt

from onnx2cann.lowering.build.folding import ConstantFolder, is_foldable
from onnx2cann.lowering.build.options import LoweringOptions
from onnx2cann.lowering.build.registry import no_rule_for, rules_for, workaround_for
from onnx2cann.lowering.build.size_tracker import SizeTracker
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.parameters import Role
from onnx2cann.lowering.declare.reports import is_strided
from onnx2cann.lowering.declare.run_time import at_bounds, defined_sizes
from onnx2cann.lowering.declare.standing import State, standing
from onnx2cann.lowering.ir.dtypes import I64, DType
from onnx2cann.lowering.ir.refusal import Broken, Decline, Refusal
from onnx2cann.lowering.ir.sizes import Dim, Size, Undecided, always_empty, always_equal, are_static
from onnx2cann.lowering.ir.tensor import MAX_TENSOR_BYTES, Array, Buffer, Tensor
from onnx2cann.lowering.ops.copies import Cast, Copy
from onnx2cann.lowering.ops.host import Block, End
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip

MAX_CALLS_FOR_A_NODE = 20_000

Built = TypeVar("Built")
Operand = Tensor | Array | Sequence[Size] | Dim | float | None


def too_large(y: Tensor) -> Decline:
    return Decline(f"a result of {y.type.bound} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB")


@dataclass(frozen=True)
class Draft:
    """Calls that were built apart from the program. They join it only through `Builder.include`."""

    calls: Sequence[Call]


class Builder:
    """Builds the calls of one routine. Each call writes new buffers, and one on constants is computed at once."""

    def __init__(self, chip: Chip, options: LoweringOptions) -> None:
        self.chip = chip
        self.options = options
        self.sizes = SizeTracker(self)
        self.nodes: tuple[str, ...] = ()  # the ONNX nodes being lowered
        self.hf32 = False  # whether their float32 matrix products may round operands to HF32
        self.heeds_reports = True  # whether their calls avoid what is reported broken
        self._calls_tried = 0  # for those nodes
        self._working_around: set[type[Op]] = set()
        self._calls: list[Call] = []
        self._producers: dict[Buffer, Op] = {}
        self._folder = ConstantFolder(chip)

    @property
    def calls(self) -> Sequence[Call]:
        """The calls so far. Inside `draft`, they are those of the draft."""
        return self._calls

    def begin(self, nodes: tuple[str, ...], *, hf32: bool = False) -> None:
        """Marks the calls that follow as coming from these ONNX nodes."""
        self.nodes = nodes
        self.hf32 = hf32
        self.heeds_reports = True
        self._calls_tried = 0

    # Single calls.

    def call(self, op: Op) -> Tensor:
        """Appends the call, and returns its first result."""
        return self.call_all(op)[0]

    def call_all(self, op: Op) -> tuple[Tensor, ...]:
        """Appends the call, and returns its results in format ND. Raises a Refusal if the chip rejects it."""
        self._calls_tried += 1
        if self._calls_tried > MAX_CALLS_FOR_A_NODE:
            raise Decline(f"it would take over {MAX_CALLS_FOR_A_NODE} calls", "use smaller input shapes")
        if is_foldable(op):
            return self._folder.fold(self._with_results(op, folded=True))
        op = self._with_dense_inputs(self._with_results(op))
        results = tuple(y.with_format("ND") for y in op.outputs)
        try:
            self._validate(op)
        except (Refusal, Broken) as decline:
            if all(always_empty(y.shape) for y in results):
                return results  # there is nothing to compute, so no call is needed
            if isinstance(decline, Broken):
                return self._work_around(op, decline)
            raise
        if isinstance(op, Measuring) and are_static(defined_sizes(op)):
            return results  # the length that it would measure is always 0
        return self._record(op)

    def _record(self, op: Op) -> tuple[Tensor, ...]:
        self._calls.append(Call(op, self.nodes))
        for y in op.outputs:
            self._producers[y.buffer] = op
        return tuple(y.with_format("ND") for y in op.outputs)

    def append(self, op: Op) -> None:
        """Appends a host step without results, or a call whose results are given. Neither is ever folded."""
        self._validate(op)
        self._calls.append(Call(op, self.nodes))

    def producer(self, x: Tensor) -> Op | None:
        """Returns the call that wrote the buffer of which `x` is a view."""
        return self._producers.get(x.buffer)

    # Alternatives and blocks.

    def first(self, *alternatives: Callable[[], Built]) -> Built:
        """Returns the result of the first alternative that does not decline. Those that do leave no calls behind."""
        causes: list[Decline] = []
        call_count, checkpoint = len(self._calls), self.sizes.checkpoint()
        for alternative in alternatives:
            try:
                built = alternative()
            except Decline as decline:
                del self._calls[call_count:]
                self.sizes.roll_back(checkpoint)
                causes += decline.causes
            else:
                broken = next((cause for cause in causes if isinstance(cause, Broken)), None)
                if broken and call_count < len(self._calls):
                    self._calls[call_count].note = f"a workaround, as {broken}"
                return built
        reasons = dict.fromkeys(str(cause) for cause in causes if str(cause))
        failure = Decline("; ".join(reasons))
        failure.causes = tuple(causes)
        raise failure

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        """Collects the calls that are made meanwhile in a draft. The sizes that they track are forgotten after it."""
        outer_calls, checkpoint = self._calls, self.sizes.checkpoint()
        self._calls = []
        try:
            yield Draft(self._calls)
        finally:
            self._calls = outer_calls
            self.sizes.roll_back(checkpoint)

    def include(self, draft: Draft) -> None:
        """Appends the calls of a draft."""
        self._calls.extend(draft.calls)

    @contextmanager
    def block(self, opening: Block) -> Iterator[None]:
        """Puts the calls that are made meanwhile between an If or a While and its End."""
        self.append(opening)
        yield
        self.append(End())

    # ONNX operators.

    def lower(self, op: str, /, *inputs: Operand, **attributes: object) -> Tensor:
        """Lowers an ONNX operator by its own rules, and returns its first output."""
        if op == "Split":  # which has no main output, so a plugin gets all its parts
            lengths = self._as_tensor(inputs[-1], I64)
            count = attributes.get("num_outputs") or (lengths and lengths.size)
            return typing.cast(Tensor, self.lower_outputs(op, typing.cast(int, count), *inputs, **attributes))
        return self.lower_outputs(op, 1, *inputs, **attributes)[0]

    def lower_outputs(self, op: str, count: int, /, *inputs: Operand, **attributes: object) -> tuple[Tensor, ...]:
        """Returns that many outputs of an ONNX operator. A bare number takes the type of the last tensor given."""
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        number_dtype = tensors[-1].dtype
        return self.lower_all(op, [self._as_tensor(x, number_dtype) for x in inputs], attributes, count)[:count]

    def lower_all(
        self, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, object], outputs: int
    ) -> tuple[Tensor, ...]:
        """Lowers an ONNX operator to calls. Shape arithmetic is also done on the host's sizes, or only there."""
        rules = rules_for(op)
        if not rules:
            raise no_rule_for(op)
        size_rule = next((rule.size_rule for rule in rules if rule.size_rule), None)
        sizes = size_rule.apply(self.sizes, inputs, attributes) if size_rule else None
        if sizes is not None:
            inputs_are_on_host = all(self.sizes.is_on_host(x) for x in inputs if x is not None)
            if inputs_are_on_host or are_static(sizes.elements.flat):
                return (self.sizes.write(sizes.elements, sizes.dtype),)
        results = self.first(*(partial(rule.apply, self, op, inputs, attributes, outputs) for rule in rules))
        if sizes is not None:  # the calls stay for readers on the device; whichever of the two is not used goes later
            self.sizes.track(results[0], sizes.elements)
        return tuple(map(self._constant_if_static, results))

    def _as_tensor(self, operand: Operand, number_dtype: DType) -> Tensor | None:
        if operand is None or isinstance(operand, Tensor):
            return operand
        if isinstance(operand, Dim):
            return self.cast(self.sizes.write(operand), number_dtype)
        if isinstance(operand, int | float):
            return self.constant(operand, number_dtype)
        array = np.asarray(operand)
        has_run_time_sizes = array.dtype == object
        return self.sizes.write(array, I64) if has_run_time_sizes else self.constant(array)

    def _constant_if_static(self, y: Tensor) -> Tensor:
        """Returns a constant in place of a tensor whose elements are all tracked as fixed sizes."""
        sizes = self.sizes.tracked(y)
        if sizes is not None and are_static(sizes.flat):
            return self.sizes.write(sizes, y.dtype)
        return y

    # Tensors.

    def constant(self, data: npt.ArrayLike, dtype: DType | None = None) -> Tensor:
        """Returns a weight that holds the data."""
        with np.errstate(over="ignore"):
            array = np.asarray(data, dtype)
        if array.dtype == object:  # it holds run-time sizes
            raise Undecided
        return Tensor.constant(array)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        """Returns `x` in this type."""
        if x.dtype == dtype:
            return x
        if x.as_scalar() is not None and not always_equal(x.size, 1):  # a broadcast constant stays small
            element = Tensor(x.buffer, shape=(), strides=(), offset=x.offset)
            return self.cast(element, dtype).broadcast_to(x.shape)
        return self.call(Cast(x, dtype))

    def contiguous(self, x: Tensor) -> Tensor:
        """Returns `x` if it is dense, and otherwise a dense copy."""
        if x.is_contiguous:
            return x
        sizes = self.sizes.tracked(x)
        if sizes is not None and self.sizes.is_on_host(x):
            return self.sizes.write(sizes, x.dtype)
        return self.call(Copy(x)).with_format(x.format)

    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """Returns a view of `x` if strides can express the new shape, and otherwise a view of a copy."""
        view = x.reshaped(shape) or self.contiguous(x).reshaped(shape)
        assert view is not None
        return view

    def allocate(self, dtype: DType, shape: Sequence[Size]) -> Tensor:
        """Returns a new tensor that no call has written yet."""
        y = Tensor.empty(dtype, shape)
        if y.buffer.nbytes > MAX_TENSOR_BYTES:
            raise too_large(y)
        return y

    def copy_at_run_time(self, x: Tensor) -> Tensor:
        """Returns a copy of `x` that a call makes on every run, even if `x` is constant."""
        copy = self._with_results(Copy(x))
        self.append(copy)
        return copy.outputs[0]

    # What is done to a call before it is appended.

    def _with_results(self, op: Op, *, folded: bool = False) -> Op:
        """Returns the call with a new tensor for each result. It gets a copy of an input that it overwrites."""
        results = {}
        for parameter, result_type in zip(op.output_parameters, op.result_types(), strict=True):
            if parameter.role is Role.UPDATED:
                original = getattr(op, parameter.field)
                results[parameter.field] = self.call(Copy(original)) if folded else self.copy_at_run_time(original)
            elif result_type is not None:
                if isinstance(op, Measuring) and not folded:
                    result_type = op.with_variable(result_type)
                result = self.allocate(result_type.dtype, result_type.shape)
                results[parameter.field] = result.with_format(op.result_format(result_type))
        return op.replace(**results)

    def _with_dense_inputs(self, op: Op, *, everywhere: bool = False) -> Op:
        """Packs weights, which would otherwise be gathered on every run, and inputs that cannot be strided."""
        changes: dict[str, Tensor | tuple[Tensor, ...]] = {}
        for parameter in op.input_parameters:
            given = parameter.tensors(op)
            packed = [self._packed(x, must_be_dense=parameter.dense or everywhere) for x in given]
            if any(new is not old for new, old in zip(packed, given)):
                is_single = isinstance(getattr(op, parameter.field), Tensor)
                changes[parameter.field] = packed[0] if is_single else tuple(packed)
        return op.replace(**changes) if changes else op

    def _packed(self, x: Tensor, *, must_be_dense: bool) -> Tensor:
        if x.is_constant:
            return self._folder.packed(x) if self.options.checked else x  # unchecked calls are thrown away
        return self.contiguous(x) if must_be_dense else x

    def _validate(self, op: Op) -> None:
        if not self.options.checked:
            return
        at_bounds(op).validate(self.chip)
        state, symptom, source = standing(op, self.chip)
        if state is State.FAILED:
            next_step = "try another toolkit or --precision, or cut the model before this node with --out-nodes"
            dtype = op.inputs[0].dtype if op.inputs else None
            raise Broken(f"{op.api.name} {symptom} ({source})", next_step, on_board=True, dtype=dtype)
        if state is State.BROKEN and self.heeds_reports:
            reason = f"{op.api.name} is reported broken on the {self.chip.family.label}: it {symptom} ({source})"
            raise Broken(reason, "drop --strict", on_board=False)
        if self.options.strict and state is not State.CONFIRMED and not op.api.is_listed(self.chip):
            reason = f"{op.api.name} is not listed for the {self.chip.family.label} ({op.source})"
            raise Decline(reason, "drop --strict")

    def _work_around(self, op: Op, broken: Broken) -> tuple[Tensor, ...]:
        """Tries the call with contiguous inputs, and then its workaround. If neither serves, its rule is declined."""

        def as_it_is() -> tuple[Tensor, ...]:
            raise broken

        def with_contiguous_inputs() -> tuple[Tensor, ...]:
            if isinstance(op, Copy) or not is_strided(op):
                raise Decline("")
            dense = self._with_dense_inputs(op, everywhere=True)
            self._validate(dense)
            return self._record(dense)

        def by_other_calls() -> tuple[Tensor, ...]:
            workaround = workaround_for(type(op))
            if workaround is None or type(op) in self._working_around:  # two may lead to each other
                raise Decline("")
            self._working_around.add(type(op))
            try:
                built = workaround(self, op)
            finally:
                self._working_around.remove(type(op))
            results = [built] if isinstance(built, Tensor) else built
            return tuple(self._like(y, wanted) for y, wanted in zip(results, op.outputs, strict=True))

        return self.first(as_it_is, with_contiguous_inputs, by_other_calls)

    def _like(self, y: Tensor, wanted: Tensor) -> Tensor:
        """Returns a workaround's result as a call gives it: dense, and with the call's formulas for its lengths."""
        return self.contiguous(y.broadcast_to(wanted.shape))
