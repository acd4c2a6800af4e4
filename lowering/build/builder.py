"""What a lowering rule builds with. Every call is checked against the chip as it is made."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from onnx2cann.lowering.build import shape_arithmetic
from onnx2cann.lowering.build.folding import GrowthBudget, fold, is_foldable
from onnx2cann.lowering.build.known_sizes import KnownSizes, holds_sizes
from onnx2cann.lowering.build.registry import no_rule_for, rules_for
from onnx2cann.lowering.declare.measuring import Measuring
from onnx2cann.lowering.declare.op import Op
from onnx2cann.lowering.declare.parameters import Role
from onnx2cann.lowering.declare.run_time import at_bounds, defined_sizes
from onnx2cann.lowering.estimate.cost import estimate
from onnx2cann.lowering.ir.dtypes import BOOL, I64, DType
from onnx2cann.lowering.ir.refusal import Decline, Refusal
from onnx2cann.lowering.ir.sizes import Dim, Undecided, are_static, variable
from onnx2cann.lowering.ir.tensor import MAX_TENSOR_BYTES, Array, Buffer, Tensor
from onnx2cann.lowering.ops.copies import Cast, Copy
from onnx2cann.lowering.ops.host import Read, Write
from onnx2cann.lowering.routine import Call
from onnx2cann.lowering.target.chips import Chip

MAX_CALLS_FOR_A_NODE = 20_000

Built = TypeVar("Built")


def too_large(y: Tensor) -> Decline:
    return Decline(f"a result of {y.type.bound} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB")


class Builder:
    """Each call writes new buffers; a call whose inputs are all constant is computed at once instead."""

    def __init__(
        self, chip: Chip, *, checked: bool = True, strict: bool = False, resize_strategy: str = "auto", max_dim: int = 0
    ) -> None:
        self.chip = chip
        self.max_dim = max_dim  # the bound of a run-time length for which the graph gives none
        self.known = KnownSizes()
        self.hf32 = False  # whether float32 matrix products may round their operands to HF32
        self.resize_strategy = resize_strategy
        self.calls: list[Call] = []
        self.nodes: tuple[str, ...] = ()  # the ONNX nodes being lowered
        self._tried = 0  # calls, for those nodes
        self._checked, self._strict = checked, strict
        self._writers: dict[Buffer, Call] = {}
        self._dense_weights: dict[Tensor, Tensor] = {}
        self._growth = GrowthBudget()

    def begin(self, nodes: tuple[str, ...], *, hf32: bool = False) -> None:
        """The calls that follow come from these ONNX nodes."""
        self.nodes, self.hf32, self._tried = nodes, hf32, 0

    def call(self, op: Op) -> Tensor:
        """Appends the call, and returns its first result."""
        return self.call_all(op)[0]

    def call_all(self, op: Op) -> tuple[Tensor, ...]:
        """Appends the call, and returns its results in format ND. Raises a Refusal if the chip rejects it."""
        self._tried += 1
        if self._tried > MAX_CALLS_FOR_A_NODE:
            raise Decline(f"it would take over {MAX_CALLS_FOR_A_NODE} calls", "use smaller input shapes")
        if is_foldable(op):
            return fold(self._with_results(op), self.chip, self._growth)
        op = self._with_dense_inputs(self._with_results(op))
        results = tuple(tensor.with_format("ND") for tensor in op.outputs)
        try:
            self._validate(op)
        except Refusal:
            if any(tensor.size for tensor in results):
                raise
            return results  # nothing to compute, so no call is needed
        if isinstance(op, Measuring) and are_static(defined_sizes(op)):
            return results  # nothing can be found
        call = Call(op, self.nodes)
        self.calls.append(call)
        self._writers.update((tensor.buffer, call) for tensor in results)
        return results

    def first(self, *alternatives: Callable[[], Built]) -> Built:
        """The first alternative that does not decline. Those that do leave no calls behind."""
        causes: list[Decline] = []
        kept, known = len(self.calls), len(self.known)
        for alternative in alternatives:
            try:
                return alternative()
            except Decline as decline:
                del self.calls[kept:]
                self.known.keep_first(known)
                causes += decline.causes
        failure = Decline("; ".join(dict.fromkeys(filter(None, map(str, causes)))))
        failure.causes = tuple(causes)
        raise failure

    def cheapest(
        self, alternatives: Mapping[str, Callable[[], Tensor]], weigh: Callable[[str, float], float]
    ) -> Tensor:
        """The alternative whose estimated time weighs least. Its first call says why."""
        seconds = {}
        if self._checked:  # otherwise only types and constants are wanted, and any alternative gives them
            for name, alternative in alternatives.items():
                with suppress(Decline), self.aside() as calls:
                    self.contiguous(alternative())  # a strided result costs its reader a copy
                    seconds[name] = sum(estimate(call.op, self.chip).seconds for call in calls)
        if not seconds:
            return self.first(*alternatives.values())
        best, start = min(seconds, key=lambda name: weigh(name, seconds[name])), len(self.calls)
        result = alternatives[best]()
        if start < len(self.calls):
            self.calls[start].note = _choice_text(best, seconds)
        return result

    @contextmanager
    def aside(self) -> Iterator[list[Call]]:
        """Collects the calls that are made meanwhile, which are not part of the program until they are added to it."""
        outer, known, self.calls = self.calls, len(self.known), []
        try:
            yield self.calls
        finally:
            self.calls = outer
            self.known.keep_first(known)

    def lower(self, op: str, /, *inputs: Tensor | Array | Sequence[int] | float | None, **attributes: Any) -> Tensor:
        """Lowers an ONNX operator by its own rules. A bare number takes the type of the last tensor given."""
        like = [x for x in inputs if isinstance(x, Tensor)][-1].dtype

        def tensor(x: Any) -> Tensor | None:
            if x is None or isinstance(x, Tensor):
                return x
            if np.asarray(x).dtype == object:
                return self.cast(self.write(x), like if isinstance(x, Dim) else I64)
            return self.constant(x, like if isinstance(x, int | float) else None)

        return self.lower_all(op, list(map(tensor, inputs)), attributes, 1)[0]

    def lower_all(
        self, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any], outputs: int
    ) -> tuple[Tensor, ...]:
        if not (rules := rules_for(op)):
            raise no_rule_for(op)
        sizes, dtype = self._shape_arithmetic(op, inputs, attributes) or (None, I64)
        if sizes is not None and (are_static(sizes.flat) or all(self.is_on_host(x) for x in inputs if x)):
            return (self.write(sizes, dtype),)
        results = self.first(*(partial(rule.apply, self, op, inputs, attributes, outputs) for rule in rules))
        if sizes is not None:  # the calls stay for readers on the device; whichever of the two is not used goes later
            self.known.note(results[0], sizes)
        return tuple(map(self._constant_if_known, results))

    def _constant_if_known(self, y: Tensor) -> Tensor:
        sizes = self.known.of(y)
        return self.write(sizes, y.dtype) if sizes is not None and are_static(sizes.flat) else y

    def constant(self, data: npt.ArrayLike, dtype: DType | None = None) -> Tensor:
        with np.errstate(over="ignore"):
            if (array := np.asarray(data, dtype)).dtype == object:
                raise Undecided
        return Tensor.constant(array)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype == dtype:
            return x
        if x.as_scalar() is not None and x.size != 1:  # keeps a broadcast constant small
            return self.cast(Tensor(x.buffer, (), (), x.offset), dtype).broadcast_to(x.shape)
        return self.call(Cast(x, dtype))

    def contiguous(self, x: Tensor) -> Tensor:
        if x.is_contiguous:
            return x
        if (sizes := self.known.of(x)) is not None and self.is_on_host(x):
            return self.write(sizes, x.dtype)
        return self.call(Copy(x)).with_format(x.format)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """A view if strides can express the new shape, otherwise a view of a copy."""
        view = x.reshaped(shape) or self.contiguous(x).reshaped(shape)
        assert view is not None
        return view

    def producer(self, x: Tensor) -> Op | None:
        """The call that wrote the buffer of which `x` is a view."""
        call = self._writers.get(x.buffer)
        return call.op if call else None

    def allocate(self, dtype: DType, shape: Sequence[int]) -> Tensor:
        y = Tensor.empty(dtype, shape)
        if y.buffer.nbytes > MAX_TENSOR_BYTES:
            raise too_large(y)
        return y

    def step(self, op: Op) -> None:
        """Appends a host step without results, or a call whose results are given."""
        self._validate(op)
        self.calls.append(Call(op, self.nodes))

    def sizes(self, x: Tensor) -> Array | None:
        """The elements of a small integer tensor, as objects. Reading unknown ones makes the host wait for them."""
        if not holds_sizes(x):
            return None
        if (data := x.value) is not None:
            return data.astype(I64).astype(object)
        if self.known.of(x) is None:
            # Those of int64 for int32 too, or half of such a number would pass for one that the graph has bounded.
            bounds = (0, 1) if x.dtype == BOOL else (-(2**63), 2**63 - 1)
            variables = [variable(*bounds) for _ in range(x.size)]
            self.step(Read(variables, self.contiguous(x)))
            self.known.note(x, np.array(variables, object))
        return self.known.of(x)

    def write(self, sizes: Any, dtype: DType = I64) -> Tensor:
        """A tensor that holds these sizes."""
        array = np.asarray(sizes, object)
        if are_static(array.flat):
            return self.constant(np.reshape(Write(list(array.flat), dtype).simulate(), array.shape).astype(dtype))
        self.known.note(y := self.call(Write(list(array.flat), dtype)), array)
        return self.reshape(y, array.shape)

    def is_on_host(self, x: Tensor) -> bool:
        """Whether its elements can be had without waiting for the device."""
        return x.is_constant or (isinstance(self.producer(x), Write) and self.known.of(x) is not None)

    def _shape_arithmetic(
        self, op: str, inputs: Sequence[Tensor | None], attributes: Mapping[str, Any]
    ) -> tuple[Array, DType] | None:
        given = [x for x in inputs if x]
        if op not in shape_arithmetic.OPERATORS or not all(map(holds_sizes, given)):
            return None
        if all(x.is_constant for x in given) or (op == "Gather" and not given[1].is_constant):
            return None
        arrays = [x and self.sizes(x) for x in inputs]
        sizes = shape_arithmetic.compute(op, arrays, attributes, given[-1 if op == "Where" else 0].dtype)
        if not sizes or sizes[0].size > shape_arithmetic.MAX_SIZES:
            return None
        # Sizes never wrap round, so what may overflow is left to the calls, unless it comes from the data anyway.
        return None if all(map(self.is_on_host, given)) and shape_arithmetic.may_overflow(*sizes) else sizes

    def _with_results(self, op: Op) -> Op:
        results = {}
        for parameter, type in zip(op.output_parameters, op.result_types(), strict=True):
            if parameter.role is Role.UPDATED:
                results[parameter.field] = self._private_copy(getattr(op, parameter.field), op)
            elif type is not None:
                type = op.with_variable(type) if isinstance(op, Measuring) and not is_foldable(op) else type
                results[parameter.field] = self.allocate(*type).with_format(op.result_format(type))
        return op.replace(**results)

    def _private_copy(self, x: Tensor, reader: Op) -> Tensor:
        """A copy for `reader` to overwrite, made at run time unless the whole call can be folded."""
        if is_foldable(reader):
            return self.call(Copy(x))
        return self.copy_at_run_time(x)

    def copy_at_run_time(self, x: Tensor) -> Tensor:
        """A new buffer that a call fills, even from a constant."""
        self.step(copy := self._with_results(Copy(x)))
        return copy.outputs[0]

    def _with_dense_inputs(self, op: Op) -> Op:
        """Packs weights, which would otherwise be gathered on every run, and inputs that cannot be strided."""
        changes: dict[str, Any] = {}
        for parameter in op.input_parameters:
            given = parameter.tensors(op)
            packed = [
                self._dense_weight(x) if x.is_constant else self.contiguous(x) if parameter.dense else x for x in given
            ]
            if any(new is not old for new, old in zip(packed, given)):
                changes[parameter.field] = packed[0] if parameter.c_type == "aclTensor*" else tuple(packed)
        return op.replace(**changes) if changes else op

    def _dense_weight(self, x: Tensor) -> Tensor:
        if x.is_whole_buffer or not self._checked:  # unchecked calls are thrown away
            return x
        if x not in self._dense_weights:
            self._growth.charge([x], [x])
            self._dense_weights[x] = Tensor.constant(np.array(x.value), x.buffer.name).with_format(x.format)
        return self._dense_weights[x]

    def _validate(self, op: Op) -> None:
        if self._checked:
            at_bounds(op).validate(self.chip)
        if self._strict and not op.api.is_listed(self.chip):
            raise Decline(
                f"{op.api.name} is not listed for the {self.chip.family.label} ({op.source})", "drop --strict"
            )


def _choice_text(best: str, seconds: Mapping[str, float]) -> str:
    others = (f"{name} {time / seconds[best]:.2f}x" for name, time in seconds.items() if name != best)
    text = f"{best}, estimated {seconds[best] * 1e6:.0f} us; {', '.join(others) or 'no other'}"
    return f"{text} (not worth their margin)" if seconds[best] > min(seconds.values()) else text
