"""Loop. A short one is unrolled, and any other becomes a While."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from onnx2cann.lowering.build.body import Body
from onnx2cann.lowering.build.builder import Builder, Draft
from onnx2cann.lowering.build.guards import both, conform, either, require
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.ir.dtypes import BOOL
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import (
    UNBOUNDED,
    Dim,
    Shape,
    Size,
    always_empty,
    always_equal,
    as_size,
    equal,
    high,
    less,
    same_shape,
    variable,
)
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.ops.host import Set, While
from onnx2cann.lowering.rules.blocks import assign, of_one_rank, shape_for_either

MAX_UNROLLED_NODES = 4096
MAX_ITERATIONS = 100_000  # of a loop for which the graph gives no bound

# A body takes the iteration's number and the condition before the carried values, and gives the condition before them.
_FIRST_CARRIED_INPUT = 2
_FIRST_CARRIED_OUTPUT = 1


class _BodyOutputs(NamedTuple):
    condition: Tensor
    carried: list[Tensor]
    scans: list[Tensor]


def _lower_body(b: Builder, body: Body, number: Size, carried: Sequence[Tensor]) -> _BodyOutputs:
    """Adds the calls of one iteration. A body may declare its number and its condition as vectors of one element."""
    scalars = b.sizes.write(number), b.sizes.write(1, BOOL)
    declared = [b.reshape(x, (1,) * rank) for x, rank in zip(scalars, body.subgraph.input_ranks)]
    condition, *results = body.lower([*declared, *carried])
    return _BodyOutputs(condition, results[: len(carried)], results[len(carried) :])


def _read_condition(b: Builder, condition: Tensor) -> Size:
    sizes = b.sizes.read(condition)
    if sizes is None or sizes.size != 1:
        raise Decline(f"a condition must be one truth value, got {condition.type}")
    return as_size(sizes.item())


def _as_one_row(b: Builder, x: Tensor) -> Tensor:
    return b.reshape(x, (1, *x.shape))


@lowers("Loop")
def unrolled(
    b: Builder, trips: Sizes | None = None, condition: Sizes | None = None, *carried: Tensor, body: Body
) -> list[Tensor]:
    """Unrolls a short loop whose end is known at compile time. It declines without a reason: the next rule serves."""
    max_iterations = MAX_UNROLLED_NODES // max(len(body.subgraph.proto.node), 1)
    count = UNBOUNDED if trips is None else trips.item()
    continues: Size = 1 if condition is None else condition.item()
    if isinstance(count, Dim) or body.subgraph.has_subgraphs or max_iterations < count < UNBOUNDED:
        raise Decline("")
    state = list(carried)
    scans: list[list[Tensor]] = []  # for each iteration, its row of each scan output
    while len(scans) < count and not always_equal(continues, 0):
        if isinstance(continues, Dim) or len(scans) == max_iterations:
            raise Decline("")
        outputs = _lower_body(b, body, len(scans), state)
        if condition is not None:
            continues = _read_condition(b, outputs.condition)
        state = outputs.carried
        scans.append([_as_one_row(b, x) for x in outputs.scans])
    if not scans:
        raise Decline("")  # only the body can tell the types of its empty results
    return state + [b.lower("Concat", *rows, axis=0) for rows in zip(*scans)]


@dataclass
class _Accumulator:
    """A result to which each iteration adds rows, in place."""

    tensor: Tensor

    @classmethod
    def for_rows(cls, b: Builder, rows: Tensor, iterations: int) -> Self:
        """Allocates room for these rows from each iteration."""
        row_count, *row_shape = rows.shape
        row_shape = [variable(0, length.high) if isinstance(length, Dim) else length for length in row_shape]
        return cls(b.allocate(rows.dtype, (variable(0, iterations * high(row_count)), *row_shape)))

    def clear(self, b: Builder) -> None:
        self._set_shape(b, (0,) * self.tensor.rank)

    def append(self, b: Builder, rows: Tensor) -> None:
        own_count, *own_row_shape = self.tensor.shape
        new_count, *new_row_shape = rows.shape
        for own, new in zip(own_row_shape, new_row_shape):
            require(b, either(equal(own_count, 0), equal(own, new)), "its iterations disagree on a length, {}", new)
        b.append(Copy(rows).replace(out=Tensor.dense(self.tensor.buffer, rows.shape, offset=self.tensor.size)))
        self._set_shape(b, (own_count + new_count, *new_row_shape))

    def _set_shape(self, b: Builder, shape: Shape) -> None:
        lengths = {own: new for own, new in zip(self.tensor.shape, shape) if isinstance(own, Dim)}
        b.append(Set(list(lengths), list(lengths.values())))


class _Iteration(NamedTuple):
    """The calls of a While's body, and what they read and yield."""

    draft: Draft
    state: list[Tensor]  # the carried values that it overwrites
    next_state: list[Tensor]
    rows: list[Tensor]  # what it adds to the carried values that it only appends to, and then to the scan outputs
    continues: Size


@dataclass(frozen=True)
class _Loop:
    """The inputs of a Loop node that becomes a While."""

    body: Body
    carried: Sequence[Tensor]  # the values that it starts from
    only_appends: Sequence[bool]  # for each of them, whether the body does nothing but add rows to it
    has_condition: bool

    @property
    def initial_state(self) -> list[Tensor]:
        return [x for x, appends in zip(self.carried, self.only_appends) if not appends]

    @property
    def collects_rows(self) -> bool:
        has_scans = len(self.body.subgraph.proto.output) > _FIRST_CARRIED_OUTPUT + len(self.carried)
        return has_scans or any(self.only_appends)

    def is_bounded_by(self, count: Size, max_dim: int) -> bool:
        """Returns whether the trip count is a real bound. Beside a condition, a vast one stands for "no limit"."""
        if self.collects_rows and self.has_condition:  # the rows of that many iterations would never fit
            return high(count) <= max(MAX_ITERATIONS, max_dim)
        return high(count) < UNBOUNDED

    def draft_iteration(self, b: Builder, number: Size) -> _Iteration:
        """Builds the body again and again, until the state's tensors can hold what it makes of them."""
        state = [b.allocate(x.dtype, shape_for_either(x.shape, x.shape)) for x in self.initial_state]
        has_grown = False
        while True:  # it ends, since a length only goes from fixed to variable, and its bound stops at max_dim
            iteration = self._draft_on(b, number, state)
            grown = [_grown_to_hold(b, x, y, has_grown) for x, y in zip(state, iteration.next_state)]
            if grown == state:
                return iteration
            state, has_grown = grown, True

    def _draft_on(self, b: Builder, number: Size, state: list[Tensor]) -> _Iteration:
        # A value that is only appended to goes in without rows, so that just the new rows come out.
        remaining_state = iter(state)
        inputs = [
            Tensor.empty(x.dtype, (0, *x.shape[1:])) if appends else next(remaining_state)
            for x, appends in zip(self.carried, self.only_appends)
        ]
        next_state, rows = [], []
        with b.draft() as draft:
            outputs = _lower_body(b, self.body, number, inputs)
            for initial, result, appends in zip(self.carried, outputs.carried, self.only_appends, strict=True):
                if appends:
                    rows.append(_as_rows_of(b, initial, result))
                else:
                    next_state.append(result)
            rows += [_as_one_row(b, x) for x in outputs.scans]
            continues = _read_condition(b, outputs.condition) if self.has_condition else 1
        return _Iteration(draft, state, next_state, rows, continues)

    def results(self, b: Builder, state: Sequence[Tensor], accumulated: Sequence[Tensor]) -> list[Tensor]:
        """Returns the node's outputs: the carried values in their own order, and then the scan outputs."""
        remaining_state, remaining_rows = iter(state), iter(accumulated)
        finals = [
            _joined(b, initial, next(remaining_rows)) if appends else next(remaining_state)
            for initial, appends in zip(self.carried, self.only_appends)
        ]
        return [*finals, *remaining_rows]


@lowers("Loop", priority=FALLBACK)
def repeated(
    b: Builder, trips: Sizes | None = None, condition: Sizes | None = None, *carried: Tensor, body: Body
) -> list[Tensor]:
    """Carried values live in tensors that each iteration overwrites, unless the body only appends to them."""
    only_appends = [
        body.subgraph.only_appends(_FIRST_CARRIED_INPUT + index, _FIRST_CARRIED_OUTPUT + index)
        for index in range(len(carried))
    ]
    loop = _Loop(body, carried, only_appends, has_condition=condition is not None)
    count = None if trips is None else as_size(trips.item())
    bound = _iteration_bound(loop, count, b.options.max_dim)
    number, continues = variable(0, bound.iterations), variable(0, 1)
    iteration = loop.draft_iteration(b, number)

    accumulators = [_Accumulator.for_rows(b, rows, bound.iterations) for rows in iteration.rows]
    pairs = map(of_one_rank, loop.initial_state, iteration.state)
    assign(b, iteration.state, [initial for initial, _ in pairs])
    for accumulator in accumulators:
        accumulator.clear(b)
    b.append(Set([number, continues], [0, 1 if condition is None else condition.item()]))

    with b.block(While(continues if count is None else both(continues, less(number, count)))):
        if bound.complaint:
            require(b, less(number, bound.iterations), bound.complaint)
        b.include(iteration.draft)
        for accumulator, rows in zip(accumulators, iteration.rows):
            accumulator.append(b, rows)
        b.append(Set([continues], [iteration.continues]))
        assign(b, iteration.state, iteration.next_state)
        b.append(Set([number], [number + 1]))
    return loop.results(b, iteration.state, [accumulator.tensor for accumulator in accumulators])


class _Bound(NamedTuple):
    iterations: int
    complaint: str = ""  # what stops a run that would take more, unless the trip count already does


def _iteration_bound(loop: _Loop, count: Size | None, max_dim: int) -> _Bound:
    if count is not None and loop.is_bounded_by(count, max_dim):
        return _Bound(max(high(count), 1))
    if loop.collects_rows:
        return _Bound(max_dim, f"it is still running after {max_dim} iterations; raise --max-dim")
    return _Bound(MAX_ITERATIONS, f"it is still running after {MAX_ITERATIONS} iterations")


def _fixes_row_shape(initial: Tensor, rows: Tensor) -> bool:
    """Returns whether the value that a loop starts from gives the shape of a row. A mere placeholder does not."""
    return initial.rank == rows.rank and not always_empty(initial.shape[1:])


def _joined(b: Builder, initial: Tensor, rows: Tensor) -> Tensor:
    if _fixes_row_shape(initial, rows):  # the rows have its lengths, even if no iteration has set them
        rows = Tensor.dense(rows.buffer, (rows.shape[0], *initial.shape[1:]))
    return b.lower("Concat", initial, rows, axis=0)


def _as_rows_of(b: Builder, initial: Tensor, rows: Tensor) -> Tensor:
    if _fixes_row_shape(initial, rows):
        return conform(b, rows, (rows.shape[0], *initial.shape[1:]))
    return rows


def _grown_to_hold(b: Builder, state: Tensor, result: Tensor, has_grown: bool) -> Tensor:
    """Returns `state` if it can hold the body's result, and otherwise a new tensor that can hold both."""
    x, y = of_one_rank(state, result)
    shape = [_grown_length(own, new, has_grown, b.options.max_dim) for own, new in zip(x.shape, y.shape)]
    return state if same_shape(shape, state.shape) else b.allocate(x.dtype, shape)


def _grown_length(own: Size, new: Size, has_grown: bool, max_dim: int) -> Size:
    if always_equal(own, new):
        return own
    if isinstance(own, Dim):
        if has_grown and high(new) > own.high:  # a length that grows twice may go on growing
            return own if own.high >= max_dim else variable(0, max_dim)
        if own.low == 0 and high(new) <= own.high:
            return own
    return variable(0, max(high(own), high(new)))
