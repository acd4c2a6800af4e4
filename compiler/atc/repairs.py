"""How `export` restates a node that ATC would refuse or change. Each repair takes the node in its lifted form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from onnx2cann.compiler.atc import resizing
from onnx2cann.compiler.atc.builder import OnnxBuilder
from onnx2cann.compiler.atc.use import Use
from onnx2cann.lowering.ir.dtypes import F32, I64
from onnx2cann.lowering.ir.refusal import Decline
from onnx2cann.lowering.ir.sizes import static
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.rules.convolution import read_layer
from onnx2cann.lowering.rules.pooling_windows import read_windows

Inputs = Sequence[Any]  # tensors, and None for those that are left out
Results = Tensor | Sequence[Tensor]
Function = Callable[[OnnxBuilder, Use, Inputs], Results]


@dataclass(frozen=True)
class Repair:
    text: str  # what the node becomes, and what that costs
    apply: Function


def repair(text: str) -> Callable[[Function], Repair]:
    return partial(Repair, text)


def _by_its_rule(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    return b.by_its_rule(use.op, inputs, use.attributes, len(use.outputs))


decomposed = Repair("simpler operators", _by_its_rule)
gathered_windows = Repair("a Gather of the windows and reductions, which is slower than a pool", _by_its_rule)
gathered_samples = Repair("a Gather along each axis, which is slower than a Resize", _by_its_rule)
scattered = Repair("a ScatterElements into zeros of a constant shape", _by_its_rule)
unrolled = Repair("matrix products for each step, which are slower than one operator", _by_its_rule)


def _with(b: OnnxBuilder, use: Use, inputs: Inputs, **changes: Any) -> Sequence[Tensor]:
    """Returns the results of the same operator with other attributes. None removes one."""
    attributes = {name: value for name, value in {**use.attributes, **changes}.items() if value is not None}
    return b.lower_all(use.op, inputs, attributes, len(use.outputs))


@repair("nothing: it refuses the model")
def impossible(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    raise Decline("no other operators are known to give the same")


@repair("explicit pads")
def convolution_with_pads(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    pads = read_layer(*inputs, op_type=use.op, **use.attributes).pads
    explicit = [*(pad.before for pad in pads), *(max(pad.after, 0) for pad in pads)]
    extra = [max(-pad.after, 0) for pad in pads] if use.op == "ConvTranspose" else None
    if extra and any(length >= stride for length, stride in zip(extra, use.attributes.get("strides") or [1] * 3)):
        [y] = _with(b, use, inputs[:2], auto_pad=None, output_shape=None, output_padding=None, pads=explicit)
        padded = b.lower("Pad", y, [*[0] * (len(pads) + 4), *extra])
        bias = [b.reshape(x, [x.size, *[1] * len(pads)]) for x in inputs[2:] if x]
        return b.lower("Add", padded, *bias) if bias else padded
    return _with(b, use, inputs, auto_pad=None, output_shape=None, output_padding=extra, pads=explicit)


@repair("explicit pads")
def pool_with_pads(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    given = use.attributes
    kernel, strides, dilations = (given.get(name, ()) for name in ("kernel_shape", "strides", "dilations"))
    axes = read_windows(inputs[0], kernel, strides, dilations, (), given["auto_pad"], 0)
    pads = [*(w.before for w in axes), *(w.after for w in axes)]
    return _with(b, use, inputs, auto_pad=None, ceil_mode=None, storage_order=None, pads=pads)


@repair("a Pad that repeats the edges, and the pool")
def edges_repeated(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    if use.sets("dilations", 1):
        return _by_its_rule(b, use, inputs)
    before, after = np.reshape(use.attributes["pads"], (2, -1))
    padded = b.lower("Pad", inputs[0], [0, 0, *before, 0, 0, *after], mode="edge")
    return _with(b, use, [padded], pads=None, auto_pad=None)


@repair("the Resize that ATC reads with the same samples")
def confirmed_resize(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    for form in resizing.confirmed_forms(use):
        if resizing.gives_the_same(use, form):
            sizes = np.array(use.outputs[0].static_shape)
            scales = sizes / inputs[0].static_shape
            targets = [None, b.constant(sizes, I64)] if (scales % 1).any() else [b.constant(scales, F32)]
            return b.as_it_is("Resize", [inputs[0], None, *targets], form, 1)
    raise Decline("no form that ATC is known to read gives the same samples")


@repair("the same pool without it")
def in_row_order(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    if use.attributes.get("auto_pad", "").startswith("SAME"):  # onnxruntime takes fewer of those in row order
        return pool_with_pads.apply(b, use, inputs)
    return _with(b, use, inputs, storage_order=None)


@repair("its input")
def left_out(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    return [inputs[0]]


@repair("a Gemm and a Mul")
def scaled_product(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    [y] = b.lower_all("Gemm", inputs, {**use.attributes, "alpha": 1.0}, 1)
    return b.lower("Mul", y, use.attributes["alpha"])


@repair("a truncating Mod, and a Where that corrects the sign")
def floored_remainder(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    x, divisor = inputs
    remainder = b.lower("Mod", x, divisor, fmod=1)
    signs_differ = b.lower("Xor", b.lower("Less", remainder, 0), b.lower("Less", divisor, 0))
    is_off = b.lower("And", signs_differ, b.lower("Not", b.lower("Equal", remainder, 0)))
    return b.lower("Where", is_off, b.lower("Add", remainder, divisor), remainder)


@repair("a Div after subtracting the remainder, which leaves nothing to round")
def exact_division(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    x, divisor = inputs
    return b.as_it_is("Div", [b.lower("Sub", x, b.lower("Mod", x, divisor, fmod=1)), divisor], {}, 1)


@repair("the same operator and a Cast of its indices")
def indices_with_cast(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    *values, indices = b.as_it_is(use.op, inputs, use.attributes, len(use.outputs))
    return *values, b.lower("CastLike", indices, indices)


@repair("constant indices that count from the start")
def counted_from_the_start(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    x, indices = inputs
    length = static(x.shape[use.attributes.get("axis", 0)])
    return _with(b, use, [x, b.constant(indices.value % length, indices.dtype)])


@repair("a Shape and a Slice")
def sliced_shape(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    start, end = use.attributes.get("start", 0), use.attributes.get("end", use.rank)
    return b.lower("Slice", b.lower("Shape", inputs[0]), [start], [end])


@repair("an InstanceNormalization of rank 4, between Reshapes")
def as_pictures(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    x, *parameters = inputs
    pictures = b.reshape(x, (*x.shape[:2], math.prod(x.shape[2:-1]), x.shape[-1]))
    return b.reshape(b.lower(use.op, pictures, *parameters, **use.attributes), x.shape)


@repair("an InstanceNormalization of the groups, a Mul and an Add")
def normalised_groups(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    x, scale, bias = inputs
    count = use.attributes["num_groups"]
    groups = b.reshape(x, (x.shape[0], count, x.shape[1] // count, math.prod(x.shape[2:])))
    neutral = np.ones(count, x.dtype), np.zeros(count, x.dtype)
    y = b.lower("InstanceNormalization", groups, *neutral, epsilon=use.attributes.get("epsilon", 1e-5))
    scale, bias = (b.reshape(p, (p.size, *[1] * (x.rank - 2))) for p in (scale, bias))
    return b.lower("Add", b.lower("Mul", b.reshape(y, x.shape), scale), bias)


@repair("its formula")
def gelu(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    [x] = inputs
    if use.sets("approximate", "none"):
        cubic = b.lower("Add", x, b.lower("Mul", b.lower("Mul", b.lower("Mul", x, x), 0.044715), x))
        gate = b.lower("Tanh", b.lower("Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        gate = b.lower("Erf", b.lower("Div", x, math.sqrt(2)))
    return b.lower("Mul", b.lower("Mul", x, b.lower("Add", gate, 1)), 0.5)


@repair("its formula")
def swish(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    [x] = inputs
    scaled = b.lower("Mul", x, use.attributes["alpha"]) if use.sets("alpha", 1) else x
    return b.lower("Mul", x, b.lower("Sigmoid", scaled))


@repair("its formula")
def mish(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    return b.lower("Mul", inputs[0], b.lower("Tanh", b.lower("Softplus", inputs[0])))


@repair("an Elu and a Mul")
def scaled_elu(b: OnnxBuilder, use: Use, inputs: Inputs) -> Results:
    given = SELU_DEFAULTS | dict(use.attributes)
    return b.lower("Mul", b.lower("Elu", inputs[0], alpha=given["alpha"]), given["gamma"])


SELU_DEFAULTS = {"alpha": float(np.float32(1.6732632)), "gamma": float(np.float32(1.050701))}
