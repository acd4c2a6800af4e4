"""What onnxruntime's optimiser writes, against onnxruntime."""

import numpy as np
import onnx
import pytest

import onnx2cann
from tests.lowering.rules.detection import custom_model
from tests.support import SHARED, SOCS, assert_matches_onnxruntime, needs_shared, random_array

CONVOLUTION = [(1, 4, 6, 5), (6, 2, 3, 3), (6,), (1, 6, 6, 5)]
WINDOW = {"group": 2, "pads": [1, 1, 1, 1]}
PRODUCT = [(3, 4), (5, 4), (5,)]
CASES = [
    *(
        ("FusedConv", CONVOLUTION[:count], WINDOW | {"activation": name} | ({"activation_params": p} if p else {}))
        for count in (2, 4)
        for name, p in {
            "Relu": [],
            "Tanh": [],
            "Sigmoid": [],
            "LeakyRelu": [0.1],
            "Clip": [-0.5, 2.0],
            "HardSigmoid": [0.3, 0.4],
        }.items()
    ),
    *(
        (
            "FusedGemm",
            PRODUCT,
            {"transB": 1, "alpha": 0.5, "beta": 2.0, "activation": name}
            | {f"activation_{parameter}": 0.3 + index for index, parameter in enumerate(parameters.split())},
        )
        for name, parameters in {
            "Relu": "",
            "Softplus": "",
            "Softsign": "",
            "Elu": "alpha",
            "LeakyRelu": "alpha",
            "ThresholdedRelu": "alpha",
            "Selu": "alpha gamma",
            "HardSigmoid": "alpha beta",
            "ScaledTanh": "alpha beta",
            "ParametricSoftplus": "alpha beta",
        }.items()
    ),
    ("FusedMatMul", [(2, 4, 3), (5, 4)], {"transA": 1, "transB": 1, "alpha": 0.25}),
    ("FusedMatMul", [(4,), (2, 4, 5)], {"transA": 1}),
    ("FusedMatMul", [(3, 2, 6, 4), (5, 2, 6, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ("TransposeMatMul", [(3, 4), (5, 4)], {"transB": 1}),
    ("QuickGelu", [(3, 4)], {}),
    ("QuickGelu", [(3, 4)], {"alpha": 1.0}),
    ("Gelu", [(3, 4)], {}),
    ("BiasGelu", [(3, 4), (4,)], {}),
    ("FastGelu", [(3, 4)], {}),
    ("FastGelu", [(3, 4), (4,)], {}),
    ("SkipLayerNormalization", [(2, 3, 8), (1, 3, 8), (8,)], {}),
    ("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,), (8,), (8,)], {"epsilon": 0.1}),
]


def fused(name, shapes, **attributes):
    inputs = [random_array(shape, seed=seed) for seed, shape in enumerate(shapes)]
    return custom_model(f"com.microsoft::{name}", inputs, (1, 2), opset=13, **attributes)


@pytest.mark.parametrize("number", range(len(CASES)))
def test_each_matches(number):
    name, shapes, attributes = CASES[number]
    model, feeds = fused(name, shapes, **attributes)
    assert_matches_onnxruntime(model, feeds)
    assert_matches_onnxruntime(model, feeds, 5e-3, soc=SOCS[number % len(SOCS)], precision="fp16")


def test_the_sum_that_is_normalised_is_an_output_too():
    model, feeds = fused("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), (8,), (8,), (8,)], outputs=4)
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    assert_matches_onnxruntime(model, feeds)


def test_layer_normalization_before_onnx_had_it():
    inputs = [random_array((2, 3, 4)), random_array((3, 4), seed=1), random_array((3, 4), seed=2)]
    assert_matches_onnxruntime(*custom_model("LayerNormalization", inputs, (1, 2), opset=11, axis=1, epsilon=0.01))


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("FusedConv", {"activation": "Swirl"}, "the activation 'Swirl'"),
        ("FusedConv", {"activation": "Clip"}, "needs 2 activation_params"),
        ("FusedConv", {"colour": 1}, "'colour'"),
        ("BiasGelu", {"colour": 1}, "'colour'"),
        ("Gelu", {}, "too many"),
        ("NhwcConv", {}, "unoptimised file"),
    ],
)
def test_refusals(name, attributes, message):
    with pytest.raises(onnx2cann.Error, match=message):
        onnx2cann.compile(fused(name, [(1, 2, 4, 4), (2, 2, 1, 1)], **attributes)[0])


def test_only_the_node_for_a_blocked_layout_is_blamed():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 13, "com.microsoft.nchwc" : 1]>
        g (float[1,8,2,2] x) => (y) { r = com.microsoft.nchwc.ReorderInput(x)  y = com.microsoft.Gelu(r) }""")
    with pytest.raises(onnx2cann.Error, match="unoptimised file") as refusal:
        onnx2cann.compile(model)
    assert "Gelu" not in str(refusal.value)


@needs_shared
def test_an_optimised_retinaface():
    model = onnx.load(SHARED / "trained/retinaface_ort_optimised.onnx")
    assert_matches_onnxruntime(model, {"input0": random_array((1, 3, 640, 640)) * np.float32(50)}, 1e-4)
