"""One time step of RNN, GRU and LSTM, and the activations that they name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from onnx2cann.lowering.build.attributes import choose
from onnx2cann.lowering.build.builder import Builder
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import static
from onnx2cann.lowering.ir.tensor import Tensor

Activation = Callable[[Tensor], Tensor]
State = list[Tensor]  # the hidden state, and for an LSTM the cell state; each is [batch, hidden]

# The parameters that each activation takes, with their defaults. None stands where ONNX gives no default.
_PARAMETERS: dict[str, dict[str, float | None]] = {
    "Relu": {},
    "Tanh": {},
    "Sigmoid": {},
    "Softsign": {},
    "Softplus": {},
    "Affine": {"alpha": None, "beta": None},
    "ScaledTanh": {"alpha": None, "beta": None},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ThresholdedRelu": {"alpha": 1.0},
    "Elu": {"alpha": 1.0},
}
_SPELLINGS = {name.lower(): name for name in _PARAMETERS}  # onnxruntime ignores the case


def read_activations(
    b: Builder, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Returns a function for each name. Each takes the next alpha and the next beta only if it has a use for them."""
    remaining = {"alpha": iter(alphas), "beta": iter(betas)}
    activations: list[Activation] = []
    for spelling in names:
        name = choose("an activation", spelling.lower(), _SPELLINGS)
        parameters = {}
        for parameter, default in _PARAMETERS[name].items():
            value = next(remaining[parameter], default)
            if value is None:
                raise Decline(f"the activation {name} needs a value in activation_{parameter}")
            parameters[parameter] = value
        activations.append(partial(_activate, b, name, parameters))
    return activations


def _activate(b: Builder, name: str, parameters: dict[str, float], x: Tensor) -> Tensor:
    match name:
        case "Affine":
            return b.lower("Add", b.lower("Mul", x, parameters["alpha"]), parameters["beta"])
        case "ScaledTanh":
            return b.lower("Mul", b.lower("Tanh", b.lower("Mul", x, parameters["beta"])), parameters["alpha"])
        case "ThresholdedRelu":
            return b.lower("Where", b.lower("Greater", x, parameters["alpha"]), x, 0)
        case "Softsign":
            return b.lower("Div", x, b.lower("Add", b.lower("Abs", x), 1))
    return b.lower(name, x, **parameters)


class Cell(Protocol):
    """One direction of a layer."""

    def input_bias(self) -> Tensor | None:
        """Returns the biases that can be added to the input's product, ahead of all steps."""

    def step(self, projected: Tensor, state: State) -> State:
        """Returns the next state. `projected` is this step's input times W, plus `input_bias`."""


@dataclass(frozen=True)
class Gates:
    """What every cell is made of, for one direction. The gates lie side by side in the last axis of each tensor."""

    b: Builder
    recurrence: Tensor  # R, transposed to [hidden, gates * hidden]
    biases: tuple[Tensor, Tensor] | None  # those of W and of R
    activations: Sequence[Activation]
    clip: float | None

    def part(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        """Returns the columns of `count` gates."""
        hidden = static(self.recurrence.shape[0])
        return x.slice(x.rank - 1, first * hidden, (first + count) * hidden)

    def activate(self, number: int, x: Tensor) -> Tensor:
        if self.clip is not None:
            x = self.b.lower("Clip", x, -self.clip, self.clip)
        return self.activations[number](x)

    def summed_biases(self) -> Tensor | None:
        return None if self.biases is None else self.b.lower("Add", *self.biases)


@dataclass(frozen=True)
class RnnCell:
    gates: Gates

    def input_bias(self) -> Tensor | None:
        return self.gates.summed_biases()

    def step(self, projected: Tensor, state: State) -> State:
        gates, (hidden,) = self.gates, state
        return [gates.activate(0, gates.b.lower("Gemm", hidden, gates.recurrence, projected))]


@dataclass(frozen=True)
class GruCell:
    """Its gates are update, reset and candidate."""

    gates: Gates
    linear_before_reset: bool

    def input_bias(self) -> Tensor | None:
        gates = self.gates
        summed = gates.summed_biases()
        if summed is None or gates.biases is None or not self.linear_before_reset:
            return summed
        input_biases, _ = gates.biases  # the candidate's other bias passes through the reset gate
        return gates.b.lower("Concat", gates.part(summed, 0, 2), gates.part(input_biases, 2), axis=0)

    def step(self, projected: Tensor, state: State) -> State:
        gates, b, (hidden,) = self.gates, self.gates.b, state
        sums = b.lower("Gemm", hidden, gates.part(gates.recurrence, 0, 2), gates.part(projected, 0, 2))
        opened = gates.activate(0, sums)
        update, reset = gates.part(opened, 0), gates.part(opened, 1)
        recurrence, from_input = gates.part(gates.recurrence, 2), gates.part(projected, 2)
        if self.linear_before_reset:
            bias = None if gates.biases is None else gates.part(gates.biases[1], 2)
            total = b.lower("Add", b.lower("Mul", b.lower("Gemm", hidden, recurrence, bias), reset), from_input)
        else:
            total = b.lower("Gemm", b.lower("Mul", reset, hidden), recurrence, from_input)
        renewed = b.lower("Mul", b.lower("Sub", 1, update), gates.activate(1, total))
        return [b.lower("Add", renewed, b.lower("Mul", update, hidden))]


@dataclass(frozen=True)
class LstmCell:
    """Its gates are input, output, forget and candidate. As in onnxruntime, `clip` spares the cell state."""

    gates: Gates
    peepholes: Tensor | None
    input_forget: bool

    def input_bias(self) -> Tensor | None:
        return self.gates.summed_biases()

    def step(self, projected: Tensor, state: State) -> State:
        gates, b, (hidden, cell) = self.gates, self.gates.b, state
        sums = b.lower("Gemm", hidden, gates.recurrence, projected)
        opened = gates.activate(0, gates.part(sums, 0, 3)) if self.peepholes is None else None

        def gate(number: int, seen: Tensor) -> Tensor:
            if opened is not None:
                return gates.part(opened, number)
            assert self.peepholes is not None
            peeped = b.lower("Mul", seen, gates.part(self.peepholes, number))
            return gates.activate(0, b.lower("Add", gates.part(sums, number), peeped))

        input_gate = gate(0, cell)
        forget_gate = b.lower("Sub", 1, input_gate) if self.input_forget else gate(2, cell)
        candidate = gates.activate(1, gates.part(sums, 3))
        cell = b.lower("Add", b.lower("Mul", forget_gate, cell), b.lower("Mul", input_gate, candidate))
        return [b.lower("Mul", gate(1, cell), gates.activations[2](cell)), cell]
