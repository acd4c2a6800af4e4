"""How ATC's parser reads each operator, where that is not what ONNX means. ATC was not run: this is from its source.

`check --for atc`, `export` and the table in docs/atc.md all come from this list.
"""

from collections.abc import Callable
from enum import StrEnum
from math import isclose, prod
from typing import NamedTuple

import numpy as np

from onnx2cann.compiler.atc import repairs, resizing
from onnx2cann.compiler.atc.plugins import NEWEST_OPSET, OLDEST_OPSET, has_plugin
from onnx2cann.compiler.atc.repairs import Repair
from onnx2cann.compiler.atc.use import Use


class Effect(StrEnum):
    REFUSED = "refused"
    CHANGED = "silently changed"
    UNCONFIRMED = "unconfirmed"


class Flaw(NamedTuple):
    ops: tuple[str, ...]  # none for any operator
    effect: Effect
    text: str
    source: str
    applies: Callable[[Use], object]
    repairs: tuple[Repair, ...] = ()  # tried in order; none if writing opset 17 mends it, or if it is left as it is
    is_left: bool = False  # whether `export` keeps the node, for lack of a better form


REFUSED, CHANGED, UNCONFIRMED = Effect
PARSER = "ge/parser/parser/onnx/onnx_parser.cc"
_WINDOW_ATTRIBUTES = {"kernel_shape", "strides", "pads", "dilations"}
_RESIZED = (repairs.confirmed_resize, repairs.gathered_samples)
_DECOMPOSED = (repairs.decomposed,)
_FORMULAS = {
    "Gelu": repairs.gelu,
    "GroupNormalization": repairs.normalised_groups,
    "Mish": repairs.mish,
    "Swish": repairs.swish,
    "RNN": repairs.unrolled,
}


def _nn(name: str, folder: str = "common/src") -> str:
    return f"ops-nn/{folder}/framework/{name}_onnx_plugin.cpp"


def _cv(name: str, folder: str) -> str:
    return f"ops-cv/{folder}/framework/{name}_onnx_plugin.cpp"


def _math(name: str, folder: str) -> str:
    return f"ops-math/{folder}/framework/{name}_onnx_plugin.cpp"


def _is_same(use: Use, ending: str = "") -> bool:
    return bool(use.attributes.get("auto_pad", "").startswith(f"SAME{ending}"))


def _axes(use: Use) -> int:
    return len(use.attributes.get("kernel_shape", ())) or use.rank - 2


def _is_on_the_ai_cpu(use: Use) -> bool:
    return prod(use.attributes.get("kernel_shape", ())) > 255 or max(use.attributes.get("strides") or [1]) > 63


def _drops_a_window(use: Use) -> bool:
    x, axes, given = use.input(0), _axes(use), use.attributes
    if not use.sets("ceil_mode", 0) or _is_same(use) or not x or not x.static_shape or not use.outputs[0].static_shape:
        return False
    spans = (np.array(given["kernel_shape"]) - 1) * (given.get("dilations") or 1) + 1
    travel = x.static_shape[2:] + np.reshape(given.get("pads") or [0] * 2 * axes, (2, -1)).sum(0) - spans
    return bool((np.ceil(travel / (given.get("strides") or 1)) + 1 != use.outputs[0].static_shape[2:]).any())


def _counts_from_the_end(use: Use) -> bool:
    indices = use.constant(1)
    return indices is not None and bool((indices < 0).any())


def _has_options(use: Use, *usual_activations: str) -> bool:
    activations = [name.lower() for name in use.attributes.get("activations", ())]
    is_unusual = any(name != usual_activations[i % len(usual_activations)] for i, name in enumerate(activations))
    return is_unusual or "clip" in use.attributes or use.sets("layout", 0)


def _has_usual_selu(use: Use) -> bool:
    pairs = repairs.SELU_DEFAULTS.items()
    return all(isclose(use.attributes.get(name, value), value, rel_tol=1e-6) for name, value in pairs)


def _is_not_float32(use: Use) -> bool:
    x = use.input(0)
    return x is not None and x.dtype is not None and x.dtype != "float32"


def _is_flattened(use: Use) -> bool:
    return use.opset < 13 and use.attributes.get("axis", 1) not in (-1, use.rank - 1)


def _lacks_plugin(use: Use) -> bool:
    return OLDEST_OPSET <= use.opset <= NEWEST_OPSET and not has_plugin(use.op, use.opset)


# fmt: off
FLAWS = (
    Flaw((), REFUSED, f"only the opsets {OLDEST_OPSET} to {NEWEST_OPSET} have plugins", PARSER,
         lambda u: not OLDEST_OPSET <= u.opset <= NEWEST_OPSET and u.op != "Constant"),
    *(Flaw((op,), REFUSED, "no plugin takes it at this opset", PARSER, _lacks_plugin, (formula,))
      for op, formula in _FORMULAS.items()),
    Flaw((), REFUSED, "no plugin takes it at this opset", PARSER,
         lambda u: u.op not in _FORMULAS and _lacks_plugin(u), _DECOMPOSED),
    Flaw(("Constant",), CHANGED, "only the attribute `value` is read", "ge/parser/parser/onnx/onnx_constant_parser.cc",
         lambda u: "value" not in u.attributes),

    Flaw(("Conv",), REFUSED, "it needs one of kernel_shape, strides, pads and dilations", _nn("conv"),
         lambda u: _WINDOW_ATTRIBUTES.isdisjoint(u.attributes)),
    Flaw(("Conv",), REFUSED, "SAME padding is not taken in 3D", _nn("conv"),
         lambda u: _is_same(u) and _axes(u) == 3, (repairs.convolution_with_pads,)),
    Flaw(("ConvTranspose",), REFUSED, "it needs kernel_shape", _nn("conv_transpose"),
         lambda u: "kernel_shape" not in u.attributes),
    Flaw(("ConvTranspose",), CHANGED, "output_shape sets SAME_LOWER, which later ConvTranspose nodes inherit",
         _nn("conv_transpose"),
         lambda u: "output_shape" in u.attributes, (repairs.convolution_with_pads,)),
    Flaw(("ConvTranspose",), UNCONFIRMED, "auto_pad is left to a closed pass", _nn("conv_transpose"),
         lambda u: u.sets("auto_pad", "NOTSET"), (repairs.convolution_with_pads,)),

    Flaw(("MaxPool",), REFUSED, "it takes no indices", _nn("max_pool"),
         lambda u: len(u.outputs) > 1, (repairs.gathered_windows,)),
    Flaw(("MaxPool",), REFUSED, "it takes no storage_order", _nn("max_pool"),
         lambda u: u.sets("storage_order", 0), (repairs.in_row_order,)),
    Flaw(("MaxPool",), CHANGED, "dilations are dropped in 1D and 2D", _nn("max_pool"),
         lambda u: u.sets("dilations", 1) and _axes(u) < 3, (repairs.gathered_windows,)),
    Flaw(("MaxPool",), CHANGED, "SAME_LOWER is read as SAME_UPPER", _nn("max_pool"),
         lambda u: _is_same(u, "_LOWER"), (repairs.pool_with_pads,)),
    Flaw(("MaxPool",), CHANGED, "a window over 255 or a stride over 63 loses auto_pad", _nn("max_pool"),
         lambda u: _is_on_the_ai_cpu(u) and _is_same(u), (repairs.pool_with_pads,)),
    Flaw(("MaxPool",), CHANGED, "a window over 255 or a stride over 63 loses ceil_mode", _nn("max_pool"),
         lambda u: _is_on_the_ai_cpu(u) and u.sets("ceil_mode", 0), (repairs.gathered_windows,)),
    Flaw(("MaxPool",), CHANGED, "a window over 255 or a stride over 63 is padded with -65504", _nn("max_pool"),
         lambda u: _is_on_the_ai_cpu(u) and u.sets("pads", 0), (repairs.edges_repeated,)),
    Flaw(("AveragePool",), CHANGED, "SAME_LOWER is read as SAME_UPPER, and 3D loses auto_pad", _nn("average_pool"),
         lambda u: _is_same(u, "_LOWER") or (_is_same(u) and _axes(u) == 3), (repairs.pool_with_pads,)),
    Flaw(("MaxPool", "AveragePool"), UNCONFIRMED, "ceil_mode may count a last window that starts past the input",
         _nn("max_pool"), _drops_a_window, (repairs.gathered_windows,)),
    Flaw(("LpPool",), CHANGED, "ceil_mode and dilations are never read", _nn("lppool"),
         lambda u: u.sets("ceil_mode", 0) or u.sets("dilations", 1), (repairs.gathered_windows,)),
    Flaw(("LpPool",), CHANGED, "SAME_LOWER is read as SAME_UPPER, and 3D or a large window loses auto_pad",
         _nn("lppool"),
         lambda u: _is_same(u, "_LOWER") or (_is_same(u) and (_axes(u) == 3 or _is_on_the_ai_cpu(u))),
         (repairs.pool_with_pads,)),
    Flaw(("GlobalMaxPool",), CHANGED, "only the third and the last axis are reduced", _nn("global_max_pool"),
         lambda u: u.rank not in (0, 4), _DECOMPOSED),
    Flaw(("MaxUnpool",), UNCONFIRMED, "unpooling becomes a scatter into zeros, whose shape closed passes must fold",
         _nn("maxunpool"),
         lambda u: True, (repairs.scattered,)),

    Flaw(("Resize",), REFUSED, "from opset 11 it needs three inputs", _nn("resize"),
         lambda u: u.opset >= 11 and len(u.inputs) < 3, _RESIZED),
    Flaw(("Resize", "Upsample"), CHANGED, "nearest resizes only two axes of rank 4", _nn("resize"),
         lambda u: resizing.is_nearest(u) and u.rank not in (0, 4), _RESIZED),
    Flaw(("Resize", "Upsample"), UNCONFIRMED, "the operator behind it asks for rank 4", _nn("resize"),
         lambda u: u.rank not in (0, 4), _RESIZED),
    Flaw(("Resize",), CHANGED,
         "nearest_mode, cubic_coeff_a, exclude_outside, antialias, axes and the region are never read, and coordinates "
         "come from the sizes", _nn("resize"),
         lambda u: u.opset >= 11 and resizing.is_misread(u), _RESIZED),
    Flaw(("Resize",), UNCONFIRMED, "half_pixel and align_corners become flags of unknown rounding", _nn("resize"),
         lambda u: u.opset >= 11 and resizing.uses_a_flag(u), _RESIZED),
    Flaw(("Resize", "Upsample"), UNCONFIRMED, "before opset 11, linear gets half_pixel where ONNX means asymmetric",
         _nn("resize"),
         lambda u: (u.opset < 11 or u.op == "Upsample") and not resizing.is_nearest(u)),
    Flaw(("Upsample",), REFUSED, "its scales must be an input", _cv("upsample", "common/src"),
         lambda u: len(u.inputs) < 2),
    Flaw(("GridSample",), CHANGED, "an absent mode or padding_mode becomes an empty string",
         _cv("grid_sample", "image/grid_sample"),
         lambda u: not {"mode", "padding_mode"} <= u.attributes.keys()),
    Flaw(("GridSample",), REFUSED, "only 2D is mapped", _cv("grid_sample", "image/grid_sample"),
         lambda u: u.rank not in (0, 4), (repairs.impossible,)),
    Flaw(("RoiAlign",), CHANGED, "mode is never read, so max becomes avg", _cv("roi_align", "objdetect/roi_align"),
         lambda u: u.sets("mode", "avg"), _DECOMPOSED),
    Flaw(("NonMaxSuppression",), UNCONFIRMED, "how many rows it gives, and what fills them, is not in the source",
         _cv("non_max_suppression", "objdetect/non_max_suppression_v6"),
         lambda u: True, is_left=True),

    Flaw(("Pad",), REFUSED, "it takes no axes", _math("pad", "conversion/pad_v3"),
         lambda u: u.input(3), _DECOMPOSED),
    Flaw(("Split",), REFUSED, "num_outputs fails unless the parts are equal", _math("split", "conversion/split_d"),
         lambda u: "num_outputs" in u.attributes, _DECOMPOSED),
    Flaw(("Transpose",), REFUSED, "it needs perm", _math("transpose", "conversion/transpose"),
         lambda u: "perm" not in u.attributes),
    Flaw(("DepthToSpace",), REFUSED, "it takes no blocksize of 1", _math("depth_to_space", "conversion/depth_to_space"),
         lambda u: not u.sets("blocksize", 1), (repairs.left_out,)),
    Flaw(("Shape",), CHANGED, "start and end are never read", _math("shape", "math/shape"),
         lambda u: u.sets("start", 0) or "end" in u.attributes, (repairs.sliced_shape,)),
    Flaw(("GatherND",), REFUSED, "it takes no batch_dims", _nn("gather_nd", "index/gather_nd"),
         lambda u: u.sets("batch_dims", 0), _DECOMPOSED),
    Flaw(("GatherElements",), UNCONFIRMED, "negative indices are switched on only for Gather",
         _nn("gather_elements", "index/gather_elements"),
         _counts_from_the_end, (repairs.counted_from_the_start,)),
    Flaw(("OneHot",), CHANGED, "an index out of range wraps around", _math("onehot", "math/one_hot"),
         lambda u: True, _DECOMPOSED),
    Flaw(("EyeLike",), CHANGED, "without dtype its result is float32", _math("eyelike", "common/src"),
         lambda u: "dtype" not in u.attributes and _is_not_float32(u)),
    Flaw(("Unique",), CHANGED, "axis is never read, and the indices are all 0",
         _nn("unique", "index/unique_with_counts_and_sorting"),
         lambda u: "axis" in u.attributes or len(u.outputs) > 1, (repairs.impossible,)),
    Flaw(("ScatterND",), UNCONFIRMED, "of its two plugins, one never reads reduction", _nn("scatter_nd"),
         lambda u: u.sets("reduction", "none"), _DECOMPOSED),
    Flaw(("TopK",), UNCONFIRMED, "its indices are int32, and no cast is added", _nn("topk"),
         lambda u: len(u.outputs) > 1 and any(reader != "Cast" for reader in u.readers), (repairs.indices_with_cast,)),
    Flaw(("ArgMax", "ArgMin"), REFUSED, "it takes no select_last_index", _math("argmax", "math/arg_max_v2"),
         lambda u: u.sets("select_last_index", 0), _DECOMPOSED),
    Flaw(("ArgMin",), CHANGED, "before the 950 its result is int32", _math("argmin", "math/arg_min"),
         lambda u: any(reader != "Cast" for reader in u.readers), (repairs.indices_with_cast,)),

    Flaw(("Softmax",), UNCONFIRMED, "before opset 13, flattening is left to a closed pass",
         _nn("softmax", "activation/softmax_v2"),
         _is_flattened),
    Flaw(("LogSoftmax",), CHANGED, "before opset 13, the default axis is wrong and nothing is flattened",
         _nn("logsoftmax", "activation/log_softmax_v2"),
         _is_flattened),
    Flaw(("Hardmax",), CHANGED, "before opset 13, the default axis is wrong and nothing is flattened", _nn("hardmax"),
         _is_flattened),
    Flaw(("IsInf",), REFUSED, "it detects only both signs together", _math("isinf", "math/is_inf"),
         lambda u: u.sets("detect_negative", 1) or u.sets("detect_positive", 1), _DECOMPOSED),
    Flaw(("Clip",), REFUSED, "from opset 11 it needs a bound", _math("clip", "conversion/clip_by_value"),
         lambda u: u.opset >= 11 and not any(u.inputs[1:]), (repairs.left_out,)),
    Flaw(("Clip",), CHANGED, "before opset 11 its result is float32", _math("clip", "conversion/clip_by_value"),
         lambda u: u.opset < 11 and _is_not_float32(u)),
    Flaw(("Selu",), REFUSED, "it takes no other alpha or gamma", _nn("selu", "activation/selu"),
         lambda u: not _has_usual_selu(u), (repairs.scaled_elu,)),
    Flaw(("Gemm",), CHANGED, "alpha is dropped if there is no C", _nn("gemm"),
         lambda u: u.sets("alpha", 1) and not u.input(2), (repairs.scaled_product,)),
    Flaw(("Einsum",), UNCONFIRMED, "which equations compile is not in the source", _math("einsum", "common/src"),
         lambda u: True, _DECOMPOSED),
    Flaw(("Mod",), CHANGED, "fmod is never read, so the remainder takes the dividend's sign", _math("mod", "math/mod"),
         lambda u: not u.sets("fmod", 0) and u.kind != "u", (repairs.floored_remainder,)),
    Flaw(("Div",), UNCONFIRMED, "integers go to RealDiv, whose rounding is not in the source",
         _math("similar_opp", "common/src"),
         lambda u: u.kind in ("i", "u") and u.outputs[0].data is None, (repairs.exact_division,)),

    Flaw(("InstanceNormalization",), UNCONFIRMED, "the format is NCHW whatever the rank",
         _nn("instancenormalization", "norm/instance_norm_v3"),
         lambda u: u.rank not in (0, 4), (repairs.as_pictures,)),
    Flaw(("LpNormalization",), CHANGED, "a vector of zeros is divided by zero",
         _nn("lp_normalization", "norm/lp_norm_v2"),
         lambda u: True, _DECOMPOSED),
    Flaw(("LRN",), CHANGED, "an even size loses a channel", _nn("lrn"),
         lambda u: u.attributes.get("size", 1) % 2 == 0, _DECOMPOSED),
    Flaw(("LSTM",), CHANGED, "activations, clip, input_forget and layout are never read", _nn("lstm"),
         lambda u: _has_options(u, "sigmoid", "tanh", "tanh") or u.sets("input_forget", 0), (repairs.unrolled,)),
    Flaw(("GRU",), CHANGED, "linear_before_reset, activations, clip and layout are never read", _nn("gru"),
         lambda u: _has_options(u, "sigmoid", "tanh") or u.sets("linear_before_reset", 0), (repairs.unrolled,)),
)
# fmt: on

_FOR_ANY = [flaw for flaw in FLAWS if not flaw.ops]
_BY_OPERATOR = {op: [f for f in FLAWS if not f.ops or op in f.ops] for flaw in FLAWS for op in flaw.ops}


def flaws_of(use: Use) -> list[Flaw]:
    return [flaw for flaw in _BY_OPERATOR.get(use.op, _FOR_ANY) if flaw.applies(use)]
