"""RNN, GRU and LSTM. One product serves the inputs of all steps; the steps are then unrolled, or become a While."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from onnx2cann.lowering.build.attributes import choose, size_list
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.build.guards import both, conform, require
from onnx2cann.lowering.build.registry import lowers
from onnx2cann.lowering.ir.dtypes import F32, FLOATS, I32
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import Dim, Size, always_empty, at_most, high, less, static, variable
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.copies import Copy
from onnx2cann.lowering.ops.host import Set, While
from onnx2cann.lowering.rules.constants import counting
from onnx2cann.lowering.rules.recurrent_cells import Cell, Gates, GruCell, LstmCell, RnnCell, State, read_activations
from onnx2cann.passes.traits import Traits

MAX_UNROLLED_STEPS = 16

_RUNS_BACKWARDS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
_LAYER = Traits(multiplies_matrices=True, optional_outputs=True)


class _Kind(NamedTuple):
    gates: int
    states: int
    activations: tuple[str, ...]  # the defaults, for one direction


_KINDS = {
    "RNN": _Kind(gates=1, states=1, activations=("Tanh",)),
    "GRU": _Kind(gates=3, states=1, activations=("Sigmoid", "Tanh")),
    "LSTM": _Kind(gates=4, states=2, activations=("Sigmoid", "Tanh", "Tanh")),
}


@lowers(*_KINDS, traits=_LAYER)
def recurrent_layer(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_hidden: Tensor | None = None,
    initial_cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    op_type: str,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    input_forget: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    """Past the end of a sequence its outputs are 0. So are the last states of an empty one, as in onnxruntime."""
    kind, backwards = _KINDS[op_type], choose("direction", direction, _RUNS_BACKWARDS)
    if x.rank != 3 or recurrence.rank != 3 or x.dtype not in FLOATS or always_empty(x.shape):
        raise Decline(f"X and R must be floats of rank 3, and X not empty, got {x.type} and {recurrence.type}")
    if layout not in (0, 1) or (clip is not None and not clip > 0):
        raise Decline(f"layout must be 0 or 1, and clip positive, got {layout} and {clip}")
    x = x.move_axis(0, 1) if layout else x
    steps, batch, features = x.shape
    require(b, less(0, steps), "the sequence has no steps")
    directions, hidden = len(backwards), static(recurrence.shape[2]) if hidden_size is None else hidden_size
    width = kind.gates * hidden
    weights = _shaped(b, "W", weights, (directions, width, features))
    recurrence = _shaped(b, "R", recurrence, (directions, width, hidden))
    biases = biases and _shaped(b, "B", biases, (directions, 2 * width))
    peepholes = peepholes and _shaped(b, "P", peepholes, (directions, 3 * hidden))
    initial = [
        _initial_state(b, given, x, (directions, batch, hidden), batch_first=bool(layout))
        for given in (initial_hidden, initial_cell)[: kind.states]
    ]
    names = _activation_names(op_type, activations, directions)
    functions = read_activations(b, names, activation_alpha, activation_beta)
    is_running = _running_steps(b, lengths, steps, batch)

    def cell_for(side: int) -> Cell:
        count = len(kind.activations)
        halves = None
        if biases is not None:
            both_biases = _row(b, biases, side)
            halves = both_biases.slice(0, 0, width), both_biases.slice(0, width)
        own_functions = functions[side * count : (side + 1) * count]
        gates = Gates(b, _row(b, recurrence, side).permute((1, 0)), halves, own_functions, clip)
        if op_type == "LSTM":
            return LstmCell(gates, peepholes and _row(b, peepholes, side), bool(input_forget))
        return GruCell(gates, bool(linear_before_reset)) if op_type == "GRU" else RnnCell(gates)

    sequences, last_states = [], []
    rows = b.reshape(x, (steps * batch, features))
    for side, runs_backwards in enumerate(backwards):
        cell = cell_for(side)
        projected = b.lower("Gemm", rows, _row(b, weights, side), cell.input_bias(), transB=1)
        step = _stepper(b, cell, b.reshape(projected, (steps, batch, width)), is_running)
        sequence, state = _scan(b, step, [_row(b, start, side) for start in initial], steps, runs_backwards)
        if is_running is not None:
            sequence = b.lower("Where", is_running, sequence, 0)
            state = [b.lower("Where", _row(b, is_running, 0), last, 0) for last in state]
        sequences.append(sequence)
        last_states.append(state)

    y = _stacked(b, sequences, axis=1)
    finals = [_stacked(b, sides, axis=layout) for sides in zip(*last_states)]
    return [y.move_axis(2, 0) if layout else y, *finals]


def _shaped(b: Builder, name: str, x: Tensor, shape: Sequence[Size]) -> Tensor:
    try:
        return conform(b, x, shape)
    except Decline:
        raise Decline(f"{name} must have the shape {list(shape)}, got {x.type}") from None


def _row(b: Builder, x: Tensor, index: Size) -> Tensor:
    return b.reshape(x.at(0, index), x.shape[1:])


def _stacked(b: Builder, parts: Sequence[Tensor], axis: int) -> Tensor:
    return b.lower("Concat", *(b.lower("Unsqueeze", part, [axis]) for part in parts), axis=axis)


def _initial_state(b: Builder, given: Tensor | None, x: Tensor, shape: Sequence[Size], batch_first: bool) -> Tensor:
    if given is None:
        return b.constant(0, x.dtype).broadcast_to(shape)
    directions, batch, hidden = shape
    if batch_first:
        return _shaped(b, "an initial state", given, (batch, directions, hidden)).move_axis(0, 1)
    return _shaped(b, "an initial state", given, shape)


def _activation_names(op_type: str, given: Sequence[str], directions: int) -> Sequence[str]:
    defaults = _KINDS[op_type].activations * directions
    if op_type == "RNN" and len(given) == 2:  # ONNX's own default lists two, whatever the direction
        return given[:directions]
    if given and len(given) != len(defaults):
        raise Decline(f"it needs {len(defaults)} activations, got {len(given)}")
    return given or defaults


def _running_steps(b: Builder, lengths: Tensor | None, steps: Size, batch: Size) -> Tensor | None:
    """Returns, as [steps, batch, 1], whether a step lies within its sequence. None says that every step does."""
    if lengths is None:
        return None
    lengths = _shaped(b, "sequence_lens", lengths, (batch,))
    if lengths.value is not None and not isinstance(steps, Dim) and (lengths.value == steps).all():
        return None
    ends = b.cast(lengths, F32)  # which every chip can reduce and compare
    with_zero = b.lower("Concat", ends, b.constant([0], F32), axis=0)  # the batch may be empty
    extremes = b.lower("Concat", b.lower("ReduceMin", with_zero), b.lower("ReduceMax", with_zero), axis=0)
    sizes = b.sizes.read(b.cast(extremes, I32))
    assert sizes is not None
    shortest, longest = size_list(sizes)
    require(b, both(at_most(0, shortest), at_most(longest, steps)), "sequence_lens must be from 0 to {}", steps)
    times = b.constant(counting(high(steps), 0, 3), F32).slice(0, 0, steps)
    return b.lower("Less", times, b.reshape(ends, (1, batch, 1)))


Transition = Callable[[Size, State], State]  # from a time and the state before it


def _stepper(b: Builder, cell: Cell, projected: Tensor, is_running: Tensor | None) -> Transition:
    """Outside a sequence the state stands still, so a backward pass starts at each sequence's own end."""

    def step(time: Size, state: State) -> State:
        following = cell.step(_row(b, projected, time), state)
        if is_running is None:
            return following
        return [b.lower("Where", _row(b, is_running, time), new, old) for new, old in zip(following, state)]

    return step


def _scan(b: Builder, step: Transition, state: State, steps: Size, backwards: bool) -> tuple[Tensor, State]:
    """Returns the hidden state at each time, and the last state."""
    unrolled, repeated = (partial(way, b, step, state, steps, backwards) for way in (_unrolled, _repeated))
    if isinstance(steps, Dim):
        return repeated()
    if steps <= MAX_UNROLLED_STEPS:
        return unrolled()
    return b.first(repeated, unrolled)  # the export for ATC has no While


def _unrolled(b: Builder, step: Transition, state: State, steps: Size, backwards: bool) -> tuple[Tensor, State]:
    times = range(static(steps))
    hidden_at = {}
    for time in reversed(times) if backwards else times:
        state = step(time, state)
        hidden_at[time] = state[0]
    return _stacked(b, [hidden_at[time] for time in times], axis=0), state


def _repeated(b: Builder, step: Transition, initial: State, steps: Size, backwards: bool) -> tuple[Tensor, State]:
    """Does what `_unrolled` does in a While, whose iterations overwrite the state."""
    state = [b.copy_at_run_time(start) for start in initial]
    hidden = state[0]
    sequence = b.allocate(hidden.dtype, (steps, *hidden.shape))
    done = variable(0, high(steps))
    b.append(Set([done], [0]))
    with b.block(While(less(done, steps))):
        time = steps - 1 - done if backwards else done
        for own, new in zip(state, step(time, state)):
            b.append(Copy(new).replace(out=own))
        b.append(Copy(hidden).replace(out=_row(b, sequence, time)))
        b.append(Set([done], [done + 1]))
    return sequence, state
