from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32, I32
from onnx2cann.lowering.ir.refusal import Refusal, Status
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.reference import convolution as kernels
from onnx2cann.lowering.target.chips import DEFAULT_CHIP, ONE_OF_EACH_FAMILY
from tests.support import (
    assert_close,
    from_torch,
    needs_shared,
    random_array,
    run_call,
    shared_lines,
    to_torch,
    with_results,
)

CHIPS = {chip.family.label: chip for chip in ONE_OF_EACH_FAMILY}


def convolution(x, weight, bias=None, dtype=F32, **changes):
    """A call on arrays, or on placeholders of the given shapes."""
    x, weight, bias = (
        Tensor.constant(a) if isinstance(a, np.ndarray) else a and Tensor.empty(dtype, a) for a in (x, weight, bias)
    )
    ones, zeros = [1] * (x.rank - 2), [0] * (x.rank - 2)
    op = Convolution(x.channels_first(), weight.channels_first(), bias, ones, zeros, ones, False, zeros, 1, 0)
    return op.replace(**changes)


def by_pytorch(op):
    torch = pytest.importorskip("torch")
    x, weight, bias = (t and to_torch(t.value).float() for t in (op.x, op.weight, op.bias))
    y = torch.convolution(
        x, weight, bias, op.stride, op.padding, op.dilation, op.transposed, op.output_padding, op.groups
    )
    return from_torch(y).astype(op.x.dtype)


@given(
    st.data(), st.integers(1, 3), st.booleans(), st.sampled_from([F32, F16, BF16]), st.sampled_from([1, 7, 50, 10**6])
)
def test_every_tiling_matches_pytorch(data, axes, transposed, dtype, tile_columns):
    def ints(least, most, count=axes):
        return data.draw(st.lists(st.integers(least, most), min_size=count, max_size=count))

    batch, groups, inputs, outputs = ints(1, 3, 4)
    weight = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    stride = ints(1, 3)
    op = convolution(
        random_array((batch, groups * inputs, *ints(4, 8)), dtype),
        random_array((*weight, *ints(1, 3)), dtype, 1),
        random_array(groups * outputs, dtype, 2) if data.draw(st.booleans()) else None,
        stride=stride,
        padding=ints(0, 2),
        dilation=ints(1, 2),
        transposed=transposed,
        output_padding=[extra % step for extra, step in zip(ints(0, 2), stride)],
        groups=groups,
    )
    assume(min(op.infer().shape) > 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "TILE_ELEMENTS", 0)
        patch.setattr(kernels, "MIN_TILE_COLUMNS", tile_columns)
        assert_close(run_call(op, CHIPS["950"]), by_pytorch(op), {F32: 1e-5, F16: 2**-10, BF16: 2**-7}[dtype])


def test_four_pads_are_top_bottom_left_right():
    x = random_array((1, 1, 2, 2))
    y = run_call(convolution(x, np.ones((1, 1, 1, 1), F32), padding=[1, 2, 3, 4]))
    np.testing.assert_array_equal(y[0, 0], np.pad(x[0, 0], [(1, 2), (3, 4)]))


def test_strided_input_is_read_through_its_view():
    x = Tensor.constant(random_array((2, 9, 9, 4))).move_axis(3, 1).slice(2, 1, None, 2).channels_first()
    for kernel in (1, 3):
        op = convolution((1, 1, 1, 1), random_array((3, 4, kernel, kernel))).replace(x=x)
        assert_close(run_call(op), by_pytorch(op))


@pytest.mark.parametrize(
    ("family", "mode", "value", "rounded"),
    [
        ("A2", 0, 1 + 2**-12, 1 + 2**-12),
        ("A2", 3, 1 + 2**-12, 1 + 2**-11),  # a tie goes away from zero
        ("A2", 1, -1 - 2**-12, -1 - 2**-11),
        ("A2", 3, 1 + 2**-13, 1),
        ("A2", 3, 2.0**100, 2.0**100),
        ("A2", 3, np.nan, np.nan),
        ("950", 3, 1 + 2**-12, 1),
        ("950", 3, 1 + 2**-11, 1 + 2**-10),
        ("A2", 2, 1 + 2**-11, 1),  # a tie goes to even
        ("A2", 2, 1e6, np.inf),
        ("310P", 1, 1 + 2**-11, 1),
        ("310P", 1, 1e6, 65504),
    ],
)
def test_cube_math_type_rounds_either_operand(family, mode, value, rounded):
    operands = [np.full((1, 1, 1, 1), number, F32) for number in (value, 1)]
    for x, weight in (operands, operands[::-1]):
        np.testing.assert_equal(run_call(convolution(x, weight, cube_math_type=mode), CHIPS[family]).item(), rounded)


def test_dropping_to_fp16_rounds_the_result_but_not_the_running_sum():
    op = convolution(np.ones((1, 4099, 1, 1), F32), np.ones((1, 4099, 1, 1), F32), cube_math_type=1)
    assert run_call(op, CHIPS["310P"]).item() == 4100
    assert "float16" in op.caveat(CHIPS["310P"])
    assert op.caveat(CHIPS["A2"]) is None


LINE, IMAGE, VOLUME = (((1, 4, *[8] * axes), (4, 4, *[3] * axes)) for axes in (1, 2, 3))
ALL = " ".join(CHIPS)
OLD = ALL.replace("950", "")


@pytest.mark.parametrize(
    ("shapes", "changes", "refusing", "rule"),
    [
        (IMAGE, {"dtype": I32}, ALL, "got i32"),
        (IMAGE, {"dtype": BF16}, "310P 910", "got bf16"),
        (IMAGE, {"dtype": F32}, "310P 910", "cubeMathType 0"),
        (IMAGE, {"dtype": F32, "cube_math_type": 3}, "310P 910", "cubeMathType 3"),
        (IMAGE, {"dtype": BF16, "cube_math_type": 2}, ALL, "bf16"),
        (IMAGE, {"cube_math_type": 7}, ALL, "cubeMathType 0 to 3"),
        ((*IMAGE, (5,)), {}, ALL, r"bias of shape \[4\]"),
        (IMAGE, {"groups": 2}, ALL, "8 input channels"),
        (((1, 4, 8, 8), (3, 2, 1, 1)), {"groups": 2}, ALL, "into 2 groups"),
        (IMAGE, {"stride": [1, 1, 1]}, ALL, "one 'stride' value"),
        (IMAGE, {"dilation": [0, 1]}, ALL, "dilation above 0"),
        (IMAGE, {"padding": [-1, 0]}, ALL, "0 or more"),
        (IMAGE, {"dilation": [4, 1]}, ALL, "as large as the dilated kernel"),
        (IMAGE, {"padding": [256, 0]}, OLD, "padding of at most 255"),
        (((1, 1, 1, 4097), (1, 1, 1, 1)), {}, "310P", "at most 4096"),
        (LINE, {"padding": [1, 2]}, "310B", "is 2D"),
        (LINE, {"padding": [1, 2], "transposed": True}, ALL, "one 'padding' value"),
        (IMAGE, {"padding": [1, 2, 0, 1], "transposed": True}, "310B", "not transposed"),
        (IMAGE, {"output_padding": [1, 0], "transposed": True}, ALL, "outputPadding below"),
        (IMAGE, {"dilation": [1, 128], "transposed": True}, OLD, "at most 255 when transposed"),
        (VOLUME, {"padding": [0, 1] * 3}, ALL, "one 'padding' value"),
        (VOLUME, {"padding": [0, 3, 0], "transposed": True}, OLD, "from 0 to 255"),
        (VOLUME, {"transposed": True}, "310B 310P 910", "not transposed"),
        (VOLUME, {"dtype": F32, "cube_math_type": 1}, "310B 310P 910", "is 2D|is f16"),
        (VOLUME, {"stride": [1, 64, 1]}, ALL, "is 2D|at most 63"),
    ],
)
def test_each_limit_refuses_on_its_own_chips(shapes, changes, refusing, rule):
    op = with_results(convolution(*shapes, **{"dtype": F16} | changes))
    for family, chip in CHIPS.items():
        if family in refusing.split():
            with pytest.raises(Refusal, match=rule) as refusal:
                op.validate(chip)
            assert refusal.value.status is Status.INVALID_PARAMETER
        else:
            op.validate(chip)


def test_format_nd_is_refused_before_the_values_are_looked_at():
    op = with_results(convolution(*IMAGE))
    with pytest.raises(Refusal, match="format NCHW for 'weight'"):
        op.replace(weight=replace(op.weight, format="ND"), groups=0).validate(DEFAULT_CHIP)


def test_output_padding_may_be_null_only_when_not_transposed():
    with_results(convolution(*IMAGE, output_padding=None)).validate(DEFAULT_CHIP)
    with pytest.raises(Refusal) as refusal:
        with_results(convolution(*IMAGE, output_padding=None, transposed=True)).validate(DEFAULT_CHIP)
    assert refusal.value.status is Status.NULL_POINTER


@pytest.mark.parametrize(
    ("family", "steps"),
    [
        ("950", "Conv2DV2"),
        ("A2", "TransData TransData Conv2D TransData"),
        ("310P", "Cast Cast TransData TransData Conv2D TransData Cast"),
    ],
)
def test_the_chain_shows_hidden_casts_and_layout_changes(family, steps):
    chain = l0_chain(with_results(convolution(*IMAGE, cube_math_type=1)), CHIPS[family])
    assert [step.name for step in chain.steps] == ["Contiguous", "Contiguous", *steps.split(), "ViewCopy"]
    assert [step.products for step in chain.steps if step.products] == [(1, 6 * 6, 4 * 3 * 3, 4)]


def vendor_calls():
    for case in shared_lines("cann/vendor_cases/aclnnConvolution.jsonl"):
        yield convolution(
            *(case[name]["shape"] or None for name in ("input", "weight", "bias")),
            dtype={"fp32": F32, "fp16": F16, "bf16": BF16}[case["input"]["dtype"]],
            **{name: case[name] for name in ("stride", "padding", "dilation", "transposed", "groups")},
            output_padding=case["outputPadding"],
            cube_math_type=case["cubeMathType"],
        )


@needs_shared
def test_the_vendors_cases_are_accepted():
    calls = list(vendor_calls())
    for op in calls:
        with_results(op).validate(DEFAULT_CHIP)
    assert len(calls) == 294


@needs_shared
def test_the_vendors_small_cases_match_pytorch():
    small = [op for op in vendor_calls() if max(op.x.size, op.weight.size, op.infer().size) < 100_000]
    assert small
    for op in small:
        op = op.map_tensors(lambda t: Tensor.constant(random_array(t.shape, t.dtype)).with_format(t.format))
        assert_close(run_call(op), by_pytorch(op), {F32: 1e-5, F16: 2**-10, BF16: 2**-7}[op.x.dtype])
