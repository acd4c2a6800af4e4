"""The fused operators that onnxruntime's optimiser writes, in the domain com.microsoft."""

from collections.abc import Sequence

from onnx2cann.passes.graph import Value
from onnx2cann.passes.simplify.nodes import Nodes, numbers_like

# The parameters of each activation, in the order of FusedConv's activation_params.
_ACTIVATIONS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "Softplus": (),
    "Softsign": (),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Elu": ("alpha",),
    "Celu": ("alpha",),
    "ThresholdedRelu": ("alpha",),
    "Selu": ("alpha", "gamma"),
    "HardSigmoid": ("alpha", "beta"),
    "ScaledTanh": ("alpha", "beta"),
    "ParametricSoftplus": ("alpha", "beta"),
    "Clip": ("min", "max"),
}
_SCALED = {"ScaledTanh": "Tanh", "ParametricSoftplus": "Softplus"}  # alpha * f(beta * x)


def fused_conv(
    nodes: Nodes,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    addend: Value | None = None,
    /,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **convolution: object,
) -> list[Value]:
    y = nodes.add("Conv", x, weight, bias, **convolution)
    if addend is not None:
        y = nodes.add("Add", y, addend)
    if not activation:
        return [y]
    names = _parameter_names(activation)
    if names and len(activation_params) != len(names):
        raise ValueError(f"{activation} needs {len(names)} activation_params, got {len(activation_params)}")
    return [_activated(nodes, y, x, activation, dict(zip(names, activation_params)))]


def fused_gemm(
    nodes: Nodes,
    x: Value,
    weight: Value,
    addend: Value | None = None,
    /,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **gemm: object,
) -> list[Value]:
    y = nodes.add("Gemm", x, weight, addend, **gemm)
    if not activation:
        return [y]
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    parameters = {name: value for name in _parameter_names(activation) if (value := given.get(name)) is not None}
    return [_activated(nodes, y, x, activation, parameters)]


def _parameter_names(activation: str) -> Sequence[str]:
    if activation not in _ACTIVATIONS:
        raise ValueError(f"the activation '{activation}' is none of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[activation]


def _activated(nodes: Nodes, y: Value, typed: Value, activation: str, parameters: dict[str, float]) -> Value:
    """Applies the activation to `y`, which will have the type of `typed`."""
    if activation != "Clip" and activation not in _SCALED:
        return nodes.add(activation, y, **parameters)
    if len(parameters) != 2:
        raise ValueError(f"{activation} needs both {' and '.join(_ACTIVATIONS[activation])}")
    numbers = {name: numbers_like(typed, value) for name, value in parameters.items()}
    if activation == "Clip":
        return nodes.add("Clip", y, numbers["min"], numbers["max"])
    return nodes.add("Mul", nodes.add(_SCALED[activation], nodes.add("Mul", y, numbers["beta"])), numbers["alpha"])


def fused_matmul(
    nodes: Nodes,
    left: Value,
    right: Value,
    /,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> list[Value]:
    y = nodes.add("MatMul", _factor(nodes, left, transA, transBatchA), _factor(nodes, right, transB, transBatchB))
    return [y if alpha == 1 else nodes.add("Mul", y, numbers_like(left, alpha))]


def _factor(nodes: Nodes, x: Value, transposes_matrix: int, transposes_batch: int) -> Value:
    """With `transposes_batch`, the matrix has the first axis and the last, and the batch those between."""
    if x.rank < 2 or not (transposes_matrix or transposes_batch):
        return x
    if transposes_batch:
        rows, *batch, columns = range(x.rank)
    else:
        *batch, rows, columns = range(x.rank)
    return nodes.add("Transpose", x, perm=(*batch, columns, rows) if transposes_matrix else (*batch, rows, columns))


def quick_gelu(nodes: Nodes, x: Value, /, *, alpha: float = 1.702) -> list[Value]:
    scaled = x if alpha == 1 else nodes.add("Mul", x, numbers_like(x, alpha))
    return [nodes.add("Mul", x, nodes.add("Sigmoid", scaled))]


def gelu(nodes: Nodes, x: Value, /) -> list[Value]:
    return [nodes.add("Gelu", x)]


def bias_gelu(nodes: Nodes, x: Value, bias: Value, /) -> list[Value]:
    return [nodes.add("Gelu", nodes.add("Add", x, bias))]


def fast_gelu(nodes: Nodes, x: Value, bias: Value | None = None, /) -> list[Value]:
    return [nodes.add("Gelu", x if bias is None else nodes.add("Add", x, bias), approximate="tanh")]


def skip_layer_normalization(
    nodes: Nodes,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    /,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    """Gives LayerNormalization's three outputs, and then the sum that it normalises."""
    total = nodes.add("Add", x, skip)
    if bias is not None:
        total = nodes.add("Add", total, bias)
    return [*nodes.add_with_outputs(3, "LayerNormalization", total, scale, shift, epsilon=epsilon), total]
