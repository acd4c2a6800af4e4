import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import onnx2cann
from onnx2cann.lowering.ir.dtypes import BF16
from tests.support import SOCS, assert_close, assert_matches_onnxruntime, names, node_model, oracle, random_array


def layer(op, x, weight, bias=True, constants=(1, 2), dtype=np.float32, **attributes):
    """Small whole numbers, which every chip multiplies exactly even in float16."""
    channels = weight[0] if op == "Conv" else weight[1] * attributes.get("group", 1)
    shapes = [x, weight, (channels,)][: 2 + bias]
    arrays = [(random_array(shape, np.int8, seed) // 3).astype(dtype) for seed, shape in enumerate(shapes)]
    return node_model(op, arrays, constants, **attributes)


@st.composite
def layers(draw, op):
    axes = draw(st.integers(1, 3))

    def ints(least, most, count=axes):
        return draw(st.lists(st.integers(least, most), min_size=count, max_size=count))

    batch, group, inputs, outputs = ints(1, 2, 4)
    extent, kernel, strides, dilations, pads = ints(1, 6), ints(1, 3), ints(1, 3), ints(1, 3), [0] * 2 * axes
    attributes = {"auto_pad": draw(st.sampled_from(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))}
    same = attributes["auto_pad"].startswith("SAME")
    if attributes["auto_pad"] == "NOTSET":
        pads = attributes["pads"] = ints(0, 3, 2 * axes)
    if op == "Conv" and same:
        dilations = [1] * axes  # onnxruntime takes no other
    spans = (np.array(kernel) - 1) * dilations + 1
    padding = np.add(pads[:axes], pads[axes:])
    if op == "Conv":
        weight = (group * outputs, inputs, *kernel)
        extent = extent if same else np.maximum(extent, spans - padding).tolist()
    else:
        weight, spread = (group * inputs, outputs, *kernel), (np.array(extent) - 1) * strides + spans
        if draw(st.booleans()):
            attributes["output_padding"] = (np.array(ints(0, 2)) % strides).tolist()
        elif draw(st.booleans()):
            attributes["output_shape"] = np.maximum(spread + strides - ints(1, 5), 1).tolist()
        assume((spread > padding).all())
    return layer(
        op,
        (batch, group * inputs, *extent),
        weight,
        bias=draw(st.booleans()),
        constants=draw(st.sampled_from([(1, 2), ()])),
        opset=draw(st.sampled_from([11, 22])),
        strides=strides,
        dilations=dilations,
        group=group,
        **attributes,
    )


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@settings(max_examples=30)
@given(data=st.data())
def test_every_form_matches_onnxruntime_with_one_convolution(op, soc, data):
    calls = assert_matches_onnxruntime(*data.draw(layers(op)), soc=soc)
    assert names(calls).count("aclnnConvolution") == 1


def test_pads_are_reordered_for_aclnn():
    [call] = assert_matches_onnxruntime(*layer("Conv", (1, 2, 5, 5), (3, 2, 3, 3), pads=[1, 2, 3, 4]))
    assert (call.op.padding, call.op.x.format, call.op.bias.format) == ((1, 3, 2, 4), "NCHW", "ND")


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_a_same_transposed_convolution_is_one_call_where_output_padding_can_say_it(axes):
    model = layer("ConvTranspose", (1, 2, *[4] * axes), (2, 3, *[3] * axes), strides=[2] * axes, auto_pad="SAME_LOWER")
    [call] = assert_matches_onnxruntime(*model)
    assert call.op.padding == call.op.output_padding == (1,) * axes


def test_a_chip_without_transposed_convolution_does_no_extra_multiplications():
    model = layer("ConvTranspose", (1, 8, 5, 5), (8, 3, 2, 2), strides=[2, 2])
    first, *rest = assert_matches_onnxruntime(*model, soc="Ascend310B4")
    assert (first.op.transposed, first.op.x.shape, first.op.weight.shape) == (False, (1, 8, 5, 5), (12, 8, 1, 1))
    assert set(names(rest)) == {"aclnnInplaceCopy"}


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize(
    ("op", "x", "weight", "attributes"),
    [
        ("Conv", (1, 1, 3, 4), (2, 1, 2, 2), {"pads": [0, 300, 1, 2]}),
        ("Conv", (1, 1, 2, 130, 3), (2, 1, 2, 2, 2), {"strides": [1, 64, 1]}),
        ("Conv", (1, 1, 3, 9000), (2, 1, 2, 3), {"strides": [1, 2], "pads": [0, 1, 1, 1]}),
        ("Conv", (1, 1, 4100), (1, 1, 5), {"dilations": [3]}),
        ("Conv", (2, 2, 3, 3, 3, 3), (2, 1, 2, 2, 2, 2), {"group": 2, "pads": [1, 0] * 4}),
        ("ConvTranspose", (1, 1, 2, 3), (1, 2, 2, 3), {"dilations": [1, 300], "strides": [1, 2]}),
        ("ConvTranspose", (1, 1, 2, 2, 2), (1, 2, 2, 2, 2), {"strides": [1, 64, 1]}),
    ],
)
def test_forms_beyond_a_limit_are_rewritten(op, x, weight, attributes, soc):
    assert_matches_onnxruntime(*layer(op, x, weight, **attributes), soc=soc)


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("attributes", [{"output_padding": [2]}, {"output_shape": [9]}, {"output_shape": [1, 2, 12]}])
def test_a_result_longer_than_the_kernel_reaches_ends_in_the_bias(attributes, soc):
    """onnxruntime refuses these, so it computes only the part that the kernel reaches."""
    model, feeds = layer("ConvTranspose", (1, 1, 4), (1, 2, 2), constants=(), dilations=[3], **attributes)
    reached = oracle(*layer("ConvTranspose", (1, 1, 4), (1, 2, 2), constants=(), dilations=[3]))["y0"]
    tail = np.broadcast_to(feeds["x2"][:, None], (1, 2, attributes.get("output_shape", [9])[-1] - 7))
    assert tail.any()
    assert_close(onnx2cann.compile(model, soc=soc).run(feeds)["y0"], np.concatenate([reached, tail], axis=2))


@pytest.mark.parametrize(("auto_pad", "pads"), [("SAME_UPPER", [1, 2]), ("SAME_LOWER", [2, 1])])
def test_same_padding_counts_the_dilated_kernel(auto_pad, pads):
    model, feeds = layer("Conv", (1, 2, 7), (2, 2, 2), dilations=[3], auto_pad=auto_pad)
    explicit, _ = layer("Conv", (1, 2, 7), (2, 2, 2), dilations=[3], pads=pads)
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], oracle(explicit, feeds)["y0"])


def test_same_padding_is_never_negative():
    x = np.arange(8, dtype=np.float32).reshape(1, 1, 8)
    model, feeds = node_model("Conv", [x, np.ones((1, 1, 1), np.float32)], [1], strides=[4], auto_pad="SAME_UPPER")
    assert onnx2cann.compile(model).run(feeds)["y0"].ravel().tolist() == [0, 4]


@pytest.mark.parametrize("soc", SOCS)
def test_float16_keeps_its_type(soc):
    [call] = assert_matches_onnxruntime(*layer("Conv", (1, 2, 5, 5), (3, 2, 3, 3), dtype=np.float16), soc=soc)
    assert call.op.cube_math_type == 0


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_bfloat16_runs_where_the_chip_has_it(op, axes):
    arguments = (op, (1, 2, *[4] * axes), (2, 2, *[2] * axes))
    model, feeds = layer(*arguments, dtype=BF16, opset=22, strides=[2] * axes)
    want = oracle(*layer(*arguments, strides=[2] * axes))["y0"].astype(BF16)
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], want)
    with pytest.raises(onnx2cann.Error, match="got bf16"):
        onnx2cann.compile(model, soc="Ascend310P3")


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_an_empty_batch_gives_an_empty_result(op):
    model, feeds = layer(op, (0, 2, 5, 5), (2, 2, 1, 1))
    assert onnx2cann.compile(model).run(feeds)["y0"].shape == (0, 2, 5, 5)


@pytest.mark.parametrize(
    ("op", "changes", "reason"),
    [
        ("Conv", {"group": 2}, "does not fit the input"),
        ("ConvTranspose", {"group": 3}, "does not fit the input"),
        ("Conv", {"kernel_shape": [2, 2]}, "kernel_shape"),
        ("Conv", {"strides": [0, 1]}, "strides must hold 2 values of 1 or more"),
        ("Conv", {"pads": [1, 1]}, "pads must hold 4 values"),
        ("Conv", {"auto_pad": "SAME"}, "auto_pad must be"),
        ("Conv", {"auto_pad": "VALID", "pads": [1] * 4}, "together with auto_pad"),
        ("Conv", {"dilations": [3, 1]}, "more than the padded input"),
        ("ConvTranspose", {"pads": [4] * 4}, "would give a result of extent"),
        ("Conv", {"dtype": np.float64}, "got f64"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(op, changes, reason):
    with pytest.raises(onnx2cann.Error, match=reason):
        onnx2cann.compile(layer(op, (1, 2, 5, 5), (2, 2, 3, 3), **changes)[0])
