"""If and Loop. An If on a constant never gets here: importing replaces it by its branch."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnx2cann.lowering.build.body import Body
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import conform, limited, require
from onnx2cann.lowering.build.registry import FALLBACK, lowers
from onnx2cann.lowering.build.rule import Sizes
from onnx2cann.lowering.ir.dtypes import BOOL
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import UNBOUNDED, Dim, are_static, equal, high, less, low, maximum, minimum, variable
from onnx2cann.lowering.ir.tensor import Shape, Tensor
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.ops.host import End, If, Set, While

MAX_UNROLLED_NODES = 4096
MAX_ITERATIONS = 100_000  # of a loop for which the graph gives no bound


@lowers("If")
def branch(b: Builder, condition: Sizes, *, then_branch: Body, else_branch: Body) -> list[Tensor]:
    """Each branch copies its results into tensors that both share."""
    taken = condition.item()
    if not isinstance(taken, Dim):
        return (then_branch if taken else else_branch).lower([])
    with b.aside() as then_calls:
        firsts = then_branch.lower([])
    with b.aside() as else_calls:
        seconds = else_branch.lower([])
    pairs = [_of_one_rank(x, y) for x, y in zip(firsts, seconds, strict=True)]
    results = [b.allocate(x.dtype, _either(x.shape, y.shape)) for x, y in pairs]
    for side, calls in enumerate((then_calls, else_calls)):
        b.step(If(1 - taken if side else taken))
        b.calls += calls
        _assign(b, results, [pair[side] for pair in pairs])
        b.step(End())
    return results


def _of_one_rank(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Exporters give an empty result any shape, such as [0] for no boxes."""
    if x.dtype == y.dtype and x.rank != y.rank and x.rank and y.rank:
        x, y = (_without_rows(other) if t.size == 0 else t for t, other in ((x, y), (y, x)))
    if (x.dtype, x.rank) != (y.dtype, y.rank):
        raise Decline(f"one result is {x.type} or {y.type} by the path taken, and types and ranks must be fixed")
    return x, y


def _without_rows(like: Tensor) -> Tensor:
    return Tensor.empty(like.dtype, (0, *(length if are_static([length]) else 0 for length in like.shape[1:])))


def _either(first: Shape, second: Shape) -> Shape:
    """A length that differs, or is known only inside a block, becomes a variable."""
    return tuple(
        a if a == c and are_static([a]) else variable(max(min(low(a), low(c)), 0), max(high(a), high(c)))
        for a, c in zip(first, second)
    )


def _assign(b: Builder, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Copies each source into its target and sets the target's variables, all as if at once."""
    changed = [(y, x) for y, x in zip(targets, sources) if x != y]
    overwritten = {y.buffer for y, _ in changed}
    changed = [(y, b.copy_at_run_time(x) if x.buffer in overwritten else x) for y, x in changed]
    lengths: dict[int, int] = {}
    for y, x in changed:
        for own, new in zip(y.shape, x.shape):
            if isinstance(own, Dim):
                lengths[own] = limited(b, new, own.high)
        b.step(Copy(x).replace(out=Tensor.dense(y.buffer, x.shape)))
    if lengths:
        b.step(Set(list(lengths), list(lengths.values())))


@lowers("Loop")
def unrolled(
    b: Builder, trips: Sizes | None = None, condition: Sizes | None = None, *carried: Tensor, body: Body
) -> list[Tensor]:
    """For a short loop whose end is known at compile time. It declines without a reason, as the next rule serves."""
    most = MAX_UNROLLED_NODES // max(len(body.subgraph.proto.node), 1)
    count, going = (UNBOUNDED if trips is None else trips.item()), (1 if condition is None else condition.item())
    if not are_static([count]) or body.subgraph.has_subgraphs or (most < count < UNBOUNDED):
        raise Decline("")
    state, scans = list(carried), list[list[Tensor]]()
    while len(scans) < count and going:
        if isinstance(going, Dim) or len(scans) == most:
            raise Decline("")
        again, *results = _iterate(b, body, len(scans), state)
        going = 1 if condition is None else _truth(b, again)
        state = results[: len(state)]
        scans.append([b.reshape(x, (1, *x.shape)) for x in results[len(state) :]])
    if not scans:
        raise Decline("")  # only the body can tell the types of its empty results
    return [*state, *(b.lower("Concat", *rows, axis=0) for rows in zip(*scans))]


def _iterate(b: Builder, body: Body, turn: int, carried: Sequence[Tensor]) -> list[Tensor]:
    """A body may declare its count and its condition as vectors of one element."""
    pairs = zip((b.write(turn), b.write(1, BOOL)), body.subgraph.input_ranks)
    return body.lower([*(b.reshape(x, (1,) * rank) for x, rank in pairs), *carried])


def _truth(b: Builder, condition: Tensor) -> int:
    if (sizes := b.sizes(condition)) is None or sizes.size != 1:
        raise Decline(f"a condition must be one truth value, got {condition.type}")
    truth: int = sizes.item()
    return truth


@dataclass
class _Rows:
    """A result to which each iteration adds rows, in place."""

    tensor: Tensor

    @classmethod
    def for_pieces(cls, b: Builder, piece: Tensor, iterations: int) -> "_Rows":
        rest = tuple(n if are_static([n]) else variable(0, high(n)) for n in piece.shape[1:])
        return cls(b.allocate(piece.dtype, (variable(0, iterations * high(piece.shape[0])), *rest)))

    def set_shape(self, b: Builder, shape: Shape) -> None:
        lengths = {own: new for own, new in zip(self.tensor.shape, shape) if isinstance(own, Dim)}
        b.step(Set(list(lengths), list(lengths.values())))

    def append(self, b: Builder, piece: Tensor) -> None:
        rows, *rest = self.tensor.shape
        for own, new in zip(rest, piece.shape[1:]):
            require(b, maximum(equal(rows, 0), equal(own, new)), "its iterations disagree on a length, {}", new)
        b.step(Copy(piece).replace(out=Tensor.dense(self.tensor.buffer, piece.shape, self.tensor.size)))
        self.set_shape(b, (rows + piece.shape[0], *piece.shape[1:]))


@lowers("Loop", priority=FALLBACK)
def repeated(
    b: Builder, trips: Sizes | None = None, condition: Sizes | None = None, *carried: Tensor, body: Body
) -> list[Tensor]:
    """Carried values live in tensors that each iteration overwrites, unless the body only appends to them."""
    count = None if trips is None else trips.item()
    grows = [body.subgraph.only_appends(2 + index, 1 + index) for index in range(len(carried))]
    collects = any(grows) or len(body.subgraph.proto.output) > 1 + len(carried)
    # Beside a condition, a vast count stands for "no limit", and the rows of that many iterations would never fit.
    vast = max(MAX_ITERATIONS, b.max_dim) + 1 if collects and condition is not None else UNBOUNDED
    is_bounded = count is not None and high(count) < vast
    most = max(high(count or 0), 1) if is_bounded else b.max_dim if collects else MAX_ITERATIONS
    turn, going = variable(0, most), variable(0, 1)
    kept = [index for index, appended in enumerate(grows) if not appended]

    def iteration(state: Sequence[Tensor]) -> tuple[int, list[Tensor], list[Tensor]]:
        """Whether to go on, the new state, and the rows to add."""
        given = dict(zip(kept, state))
        inputs = [given.get(index) or Tensor.empty(x.dtype, (0, *x.shape[1:])) for index, x in enumerate(carried)]
        again, *results = _iterate(b, body, turn, inputs)
        pieces = [_as_rows_of(b, x, y) for x, y, grew in zip(carried, results, grows) if grew]
        pieces += [b.reshape(y, (1, *y.shape)) for y in results[len(carried) :]]
        return 1 if condition is None else _truth(b, again), [results[index] for index in kept], pieces

    firsts = [carried[index] for index in kept]
    state = [b.allocate(x.dtype, _either(x.shape, x.shape)) for x in firsts]
    widened = False
    while True:  # ends, since a length only goes from fixed to variable, and its bound stops at max_dim
        with b.aside() as calls:
            again, nexts, pieces = iteration(state)
        wider = [_fitting(b, x, y, widened) for x, y in zip(state, nexts)]
        if wider == state:
            break
        state, widened = wider, True

    collected = [_Rows.for_pieces(b, piece, most) for piece in pieces]
    _assign(b, state, [_of_one_rank(x, y)[0] for x, y in zip(firsts, state)])
    for rows in collected:
        rows.set_shape(b, (0,) * rows.tensor.rank)
    b.step(Set([turn, going], [0, 1 if condition is None else condition.item()]))
    b.step(While(going if count is None else minimum(going, less(turn, count))))
    if not is_bounded:
        require(b, less(turn, most), f"it is still running after {most} iterations" + "; raise --max-dim" * collects)
    b.calls += calls
    for rows, piece in zip(collected, pieces):
        rows.append(b, piece)
    b.step(Set([going], [again]))
    _assign(b, state, nexts)
    b.step(Set([turn], [turn + 1]))
    b.step(End())

    finals, tensors = iter(state), (rows.tensor for rows in collected)
    joined = [_joined(b, x, next(tensors)) if grew else next(finals) for x, grew in zip(carried, grows)]
    return [*joined, *tensors]


def _fixes_lengths(first: Tensor, rows: Tensor) -> bool:
    """The tensor that a loop starts from fixes the other lengths, unless it only stands for nothing."""
    return first.rank == rows.rank and 0 not in first.shape[1:]


def _joined(b: Builder, first: Tensor, rows: Tensor) -> Tensor:
    if _fixes_lengths(first, rows):  # the rows have its lengths, even if no iteration has set them
        rows = Tensor.dense(rows.buffer, (rows.shape[0], *first.shape[1:]))
    return b.lower("Concat", first, rows, axis=0)


def _as_rows_of(b: Builder, first: Tensor, piece: Tensor) -> Tensor:
    return conform(b, piece, (piece.shape[0], *first.shape[1:])) if _fixes_lengths(first, piece) else piece


def _fitting(b: Builder, state: Tensor, result: Tensor, widened: bool) -> Tensor:
    """`state`, or a tensor that can hold the body's result too. A length that grew twice may go on growing."""
    x, y = _of_one_rank(state, result)
    shape = []
    for own, new in zip(x.shape, y.shape):
        if isinstance(own, Dim) and widened and high(new) > own.high:
            shape.append(own if own.high >= b.max_dim else variable(0, b.max_dim))
        elif own == new or (isinstance(own, Dim) and own.low == 0 and high(new) <= own.high):
            shape.append(own)
        else:
            shape.append(variable(0, max(high(own), high(new))))
    return state if tuple(shape) == state.shape else b.allocate(x.dtype, shape)
