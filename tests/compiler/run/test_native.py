"""The compiled kernels, in each instruction set that this processor has, against the operators' NumPy meaning."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import onnx2cann
from onnx2cann.compiler.run.memory import POISON, Memory
from onnx2cann.compiler.run.native.library import usable_kernels
from onnx2cann.compiler.run.simulate.kernels import compiled
from onnx2cann.lowering.ir.dtypes import BF16, F16, F32
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops import activations, arithmetic, maths, upsample_filtered, upsample_nearest
from onnx2cann.lowering.ops.assembly import Cat, ConstantPadNd
from onnx2cann.lowering.ops.average_pooling import AvgPool2d, GlobalAveragePool
from onnx2cann.lowering.ops.convolution import Convolution
from onnx2cann.lowering.ops.copies import Cast, Copy
from onnx2cann.lowering.ops.grid_sample import GridSampler2D
from onnx2cann.lowering.ops.matmul import Addmm, Matmul
from onnx2cann.lowering.ops.normalization import GroupNorm, LayerNorm, Softmax
from onnx2cann.lowering.ops.pooling import MaxPool, MaxPool2dWithIndices, MaxPool3dWithArgmax
from onnx2cann.lowering.ops.reductions import Mean
from onnx2cann.lowering.ops.unpooling import MaxUnpool2d
from onnx2cann.lowering.target.chips import CHIPS, DEFAULT_CHIP
from onnx2cann.models import yolo
from onnx2cann.models.scene import scene_for
from tests.support import assert_close, parse_model, random_array, with_results

SETS = st.sampled_from([kernels.name for kernels in usable_kernels()] or ["numpy"])
DTYPES = st.sampled_from([F32, F32, F16, BF16])
SOME_CHIPS = st.sampled_from(
    [CHIPS[name] for name in ("Ascend910B4", "Ascend310P3", "Ascend310B4", "Ascend950PR_9599")]
)
ONE_STEP = {F32: 2e-5, F16: 2**-10, BF16: 2**-7}  # a sum in another order may round the other way
GUARD_BYTES = 128  # test_sanitizers.py takes them away, so that AddressSanitizer sees reads as well


def test_the_kernels_were_built():
    assert usable_kernels()[-1].name == "baseline"


@pytest.mark.parametrize("kernels", [kernels.name for kernels in usable_kernels()])
@pytest.mark.parametrize("op", ["LayerNormalization<axis=2, epsilon=1e-12>", "InstanceNormalization<epsilon=1e-12>"])
def test_equal_elements_normalise_to_zero(op, kernels, monkeypatch):
    monkeypatch.setenv("ONNX2CANN_KERNELS", kernels)
    text = f"g (float[1,300,300] x) => (y) {{ y = {op}(x, one, zero) }}"
    model = parse_model(text, one=np.ones(300, F32), zero=np.zeros(300, F32))
    x = np.repeat(100 * random_array((1, 300, 1)), 300, axis=2)
    assert not onnx2cann.compile(model).run({"x": x})["y"].any()


def test_a_group_norms_statistics_saturate_too():
    x = Tensor.constant(np.array([[[1, np.inf], [np.nan, 2]]], F16))
    op = GroupNorm(x, tensor(2, F16), tensor(2, F16), 1, 2, 2, 2, 1e-5)
    for got, want in zip(*both(op, "baseline", CHIPS["Ascend310P3"])):
        np.testing.assert_array_equal(got, want)


def test_kernels_that_cannot_run_are_refused(monkeypatch):
    monkeypatch.setenv("ONNX2CANN_KERNELS", "avx3")
    model = yolo(64)
    with pytest.raises(onnx2cann.Error, match="'avx3', which cannot run here"):
        onnx2cann.compile(model).run(scene_for(model))


def tensor(shape, dtype=F32, seed=0):
    return Tensor.constant(random_array(shape, dtype, seed))


def both(op, kernels, chip=DEFAULT_CHIP, threads=2):
    """The compiled kernel's results and NumPy's. Each buffer lies between guard bytes."""
    op, sides = with_results(op), []
    for is_compiled in (True, False):
        memory, blocks = Memory(), []
        for buffer in {x.buffer for x in (*op.inputs, *op.outputs)}:
            blocks.append(np.full(buffer.nbytes + 2 * GUARD_BYTES, POISON, np.uint8))
            memory.bind(buffer, elements := blocks[-1][GUARD_BYTES : GUARD_BYTES + buffer.nbytes].view(buffer.dtype))
            if buffer.data is not None:
                elements[:] = buffer.data
        with mock.patch.dict(os.environ, ONNX2CANN_KERNELS=kernels, OMP_NUM_THREADS=str(threads)):
            kernel = compiled(op, chip, memory) if is_compiled else lambda memory=memory: op.run(chip, memory.view)
        assert kernel or assume(False)
        kernel()
        for block in blocks:
            assert (block[:GUARD_BYTES] == POISON).all() and (block[block.size - GUARD_BYTES :] == POISON).all()
        sides.append([memory.view(y) for y in op.outputs])
    return sides


def assert_agrees(op, kernels, chip=DEFAULT_CHIP, tolerance=None):
    for got, want in zip(*both(op, kernels, chip)):
        assert_close(got, want, ONE_STEP[want.dtype] if tolerance is None else tolerance)


def convolution(x, weight, bias=None, stride=(1, 1), pads=(1, 1), dilation=(1, 1), extra=None, groups=1, mode=0):
    x, weight = x.channels_first(), weight.channels_first()
    return Convolution(x, weight, bias, stride, pads, dilation, extra is not None, extra, groups, mode)


@settings(max_examples=7 * settings.default.max_examples)
@given(st.data(), SETS, DTYPES, SOME_CHIPS, st.integers(1, 3), st.booleans(), st.sampled_from([0, 0, 3]))
def test_convolution(data, kernels, dtype, chip, rank, transposed, mode):
    def per_axis(low, high, count=rank):
        return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    groups, channels, filters = per_axis(1, 3, 1)[0], *per_axis(1, 11, 2)
    stride, kernel, pads = per_axis(1, 4), per_axis(1, 4), per_axis(0, 2, 2 * rank if rank == 2 else rank)
    x = tensor((*per_axis(1, 2, 1), groups * channels, *per_axis(1, (700, 40, 10)[rank - 1])), dtype)
    weight = tensor(
        (groups * channels, filters, *kernel) if transposed else (groups * filters, channels, *kernel), dtype, 1
    )
    bias = tensor(groups * filters, dtype, 2) if data.draw(st.booleans()) else None
    extra = [data.draw(st.integers(0, s - 1)) for s in stride] if transposed else None
    op = convolution(x, weight, bias, stride, pads, per_axis(1, 2), extra, groups, mode * (dtype == F32))
    assume(min(op.infer().shape) > 0)
    assert_agrees(op, kernels, chip, ONE_STEP[op.operand_dtype(chip)])


@settings(max_examples=4 * settings.default.max_examples)
@given(st.data(), SETS, DTYPES, SOME_CHIPS, st.integers(1, 40), st.integers(1, 70), st.integers(1, 70))
def test_depthwise_convolution(data, kernels, dtype, chip, channels, height, width):
    kernel, stride, dilation = (data.draw(st.tuples(*[st.integers(1, most)] * 2)) for most in (7, 2, 3))
    reaches = [(length - 1) * apart for length, apart in zip(kernel, dilation)]
    top, left = (data.draw(st.integers(0, reach)) for reach in reaches)
    pads = top, data.draw(st.integers(0, reaches[0])), left, reaches[1] - left
    x = random_array((2, channels, height, width), dtype)
    x[0, 0, height // 2, -1], x[1, -1, 0, 0] = np.inf, np.nan  # neither may reach the next row or plane
    weight, bias = tensor((channels, 1, *kernel), dtype, 1), tensor(channels, dtype, 2)
    op = convolution(Tensor.constant(x), weight, bias, stride, pads, dilation, groups=channels)
    assume(min(op.infer().shape) > 0 and (op.operand_dtype(chip) != F16 or not chip.saturates))
    assert_agrees(op, kernels, chip, ONE_STEP[op.operand_dtype(chip)])
    np.testing.assert_array_equal(*(both(op, kernels, chip, threads)[0][0].astype(F32) for threads in (1, 2)))


@given(
    SETS, DTYPES, st.integers(16, 70), st.integers(16, 27), st.integers(1, 2), st.integers(9, 40), st.integers(17, 70)
)
def test_winograd(kernels, dtype, channels, filters, groups, height, width):
    x, weight = (
        tensor((groups, groups * channels, height, width), dtype),
        tensor((groups * filters, channels, 3, 3), dtype, 1),
    )
    op = convolution(x, weight, tensor(groups * filters, dtype), pads=(1, 0, width % 3, 1), groups=groups)
    assert_agrees(op, kernels)
    np.testing.assert_array_equal(both(op, kernels, threads=1)[0], both(op, kernels, threads=2)[0])


@given(SETS, st.sampled_from([np.inf, -np.inf, np.nan]), st.integers(0, 16 * 20 * 24 - 1))
def test_infinities_and_nan_go_only_where_a_direct_convolution_puts_them(kernels, special, place):
    x = random_array((1, 16, 20, 24))
    x.flat[place] = special
    assert_agrees(convolution(Tensor.constant(x), tensor((16, 16, 3, 3), seed=1)), kernels)


@given(SETS, st.sampled_from([1e4, -1e9, 1e30]), st.integers(0, 15), st.integers(0, 20), st.integers(0, 22))
def test_an_outlier_does_not_disturb_the_outputs_beside_its_window(kernels, outlier, channel, row, column):
    x = random_array((1, 16, 21, 23))
    x[0, channel, row, column] = outlier
    [got], [want] = both(convolution(Tensor.constant(x), tensor((16, 16, 3, 3), seed=1), pads=(1, 1, 1, 1)), kernels)
    outside = np.ones((21, 23), bool)
    outside[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = False
    assert_close(got[..., outside], want[..., outside])


@given(SETS)
def test_an_outlying_weight_does_not_disturb_the_outputs_for_which_its_input_is_zero(kernels):
    x, weight = random_array((1, 16, 20, 24)), random_array((16, 16, 3, 3), seed=1)
    x[0, 0, ::2], weight[0, 0, 0, 0] = 0, 1e9
    [got], [want] = both(convolution(Tensor.constant(x), Tensor.constant(weight), pads=(0, 0, 0, 0)), kernels)
    assert_close(got[0, 0, ::2], want[0, 0, ::2])


@given(SETS, DTYPES, st.sampled_from([((), ()), ((2, 3), (2, 3)), ((3,), ()), ((), (2,))]), *[st.integers(1, 40)] * 3)
def test_matmul(kernels, dtype, batches, m, k, n):
    right = tensor((*batches[1], n + 15, k), dtype, 1).move_axis(-1, -2)
    assert_agrees(Matmul(tensor((*batches[0], m, k), dtype), right, 0), kernels)


@given(SETS, DTYPES, SOME_CHIPS, st.integers(1, 30), st.integers(1, 700), st.integers(1, 90), st.booleans())
def test_products_with_a_bias_for_each_column_or_row(kernels, dtype, chip, m, k, n, is_round):
    n *= 8 if is_round else 1
    left, right = tensor((m, k), dtype), tensor((k, n), dtype, 1)
    products = [
        Addmm(tensor(n, dtype, 2), left, right, 1, 1, 1),
        Matmul(tensor((k, m), dtype).move_axis(0, 1), right, 1),
        convolution(
            tensor((2, 2 * k, 1, n), dtype),
            tensor((2 * m, k, 1, 1), dtype, 1),
            tensor(2 * m, dtype),
            pads=(0, 0),
            groups=2,
        ),
    ]
    for op in products:
        assert_agrees(op, kernels, chip, ONE_STEP[op.operand_dtype(chip)])
        np.testing.assert_array_equal(both(op, kernels, chip, threads=1)[0], both(op, kernels, chip)[0])


@given(SETS, st.integers(1, 14), st.integers(1, 14), st.integers(1, 16), st.integers(1, 2))
def test_small_maps_and_dilations_wider_than_them(kernels, height, width, dilation, stride):
    x, weight = tensor((1, 5, height, width)), tensor((19, 5, 3, 3), seed=1)
    assert_agrees(convolution(x, weight, tensor(19), (stride,) * 2, (dilation,) * 2, (dilation,) * 2), kernels)


@given(SETS, DTYPES, st.integers(10, 40), st.integers(2, 30), st.integers(0, 40), st.integers(1, 2), st.integers(2, 4))
def test_wide_dilations(kernels, dtype, size, dilation, pad, stride, rows):
    x, weight = tensor((1, 40, size, size + 1), dtype), tensor((18, 20, rows, 3), dtype, 1)
    op = convolution(x, weight, tensor(18, dtype), (stride, 1), (pad, dilation), (dilation,) * 2, groups=2)
    assume(min(op.infer().shape) > 0)
    assert_agrees(op, kernels)
    np.testing.assert_array_equal(both(op, kernels, threads=1)[0], both(op, kernels, threads=2)[0])


@given(SETS, DTYPES, st.integers(1, 3), st.integers(1, 3), st.integers(3, 40), st.booleans())
def test_pools_with_indices_and_unpooling(kernels, dtype, kernel, stride, size, is_3d):
    axes = 2 + is_3d
    x = random_array((2, 2, *(3, size, size + 3)[-axes:]), dtype).round()  # many ties
    x.flat[[7, 8]] = np.nan
    pool = MaxPool3dWithArgmax if is_3d else MaxPool2dWithIndices
    op = pool(Tensor.constant(x), (kernel,) * axes, (stride,) * axes, (0,) * axes, (1,) * axes, False)
    assert_agrees(op, kernels, tolerance=0)
    if not is_3d:
        _, results = both(op, kernels)
        assert_agrees(MaxUnpool2d(*(Tensor.constant(y.copy()) for y in results), x.shape[2:]), kernels, tolerance=0)


@given(SETS, DTYPES, SOME_CHIPS, st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 1100))
def test_rows_and_scalars(kernels, dtype, chip, outer, length):
    x = tensor((2, *outer, length), dtype) if np.prod(outer) < 30 else tensor((2, *outer, length % 9 + 1), dtype)
    scale, shift = (tensor(x.shape[-1:], dtype, seed) for seed in (1, 2))
    exact = [arithmetic.Adds(x, 0.1, 1), arithmetic.Muls(x, 0.3), arithmetic.Div(x, scale), Copy(x.move_axis(-1, 0))]
    for op in (*exact, activations.Prelu(x, tensor(outer[0], dtype))):
        assert_agrees(op, kernels, chip, tolerance=0)
    for op in (Softmax(x, -1), LayerNorm(x, x.shape[-1:], scale, shift, 1e-5), GlobalAveragePool(x)):
        assert_agrees(op, kernels, chip)
    assert_agrees(Mean(tensor((3, 8, length), dtype), (1, -1), False, dtype), kernels, chip)


@given(SETS, st.sampled_from([np.uint8, np.int8, np.int32, np.int64, np.bool_]), st.integers(1, 40))
def test_integers_are_moved_and_cast(kernels, dtype, length):
    x = tensor((3, length), dtype)
    ops = [Cat([x, x.slice(1, 0, 1).broadcast_to((3, 9))], 1), Copy(x.move_axis(0, 1))]
    if dtype not in (np.int64, np.bool_):
        ops += [Cast(x, F16), Cast(Tensor.constant(x.value * np.float32(1.3)), np.dtype(dtype))]
    for op in ops:
        assert_agrees(op, kernels, tolerance=0)


@given(SETS, DTYPES, st.integers(1, 5), st.integers(1, 3), st.integers(5, 40), st.booleans())
def test_max_pool(kernels, dtype, kernel, stride, size, ceil):
    x = random_array((2, 3, size, size + 3), dtype)
    x.flat[7] = np.nan
    pads = (kernel // 2, 0, 0, kernel // 2)
    assert_agrees(
        MaxPool(Tensor.constant(x), (kernel,) * 2, (stride,) * 2, 0, pads, (1, 1), ceil), kernels, tolerance=0
    )


@given(SETS, DTYPES, st.integers(1, 5), st.integers(1, 3), st.integers(5, 40), *[st.booleans()] * 3)
def test_average_pool(kernels, dtype, kernel, stride, size, pads, ceil, counts_padding):
    x = tensor((2, 3, size, size + 3), dtype)
    assert_agrees(AvgPool2d(x, x.shape[2:], (1, 1), (0, 0), ceil, counts_padding, 0, 0), kernels)
    padding = (kernel // 2 * pads,) * 2
    assert_agrees(AvgPool2d(x, (kernel,) * 2, (stride,) * 2, padding, ceil, counts_padding, 0, 0), kernels)


@given(SETS, DTYPES, st.lists(st.integers(0, 3), min_size=6, max_size=6), st.integers(1, 40), st.floats())
def test_padding(kernels, dtype, pads, length, value):
    x = tensor((2, 3, 2 * length, 4), dtype).move_axis(2, 3).slice(3, 0, None, 2)
    [got], [want] = both(ConstantPadNd(x, pads, value), kernels)
    np.testing.assert_array_equal(got.astype(F32), want.astype(F32))


@given(SETS, DTYPES, *[st.integers(1, 20)] * 3, st.integers(1, 3), st.booleans())
def test_grid_sample(kernels, dtype, height, width, points, images, aligned):
    grid = random_array((images, 3, points, 2), dtype, 1)
    grid.flat[:6] = -1, 1, np.inf, 0, 3e4, np.nan
    assert_agrees(
        GridSampler2D(tensor((images, 3, height, width), dtype), Tensor.constant(grid), 0, 0, aligned), kernels
    )


@given(
    SETS, DTYPES, st.sampled_from(["Bilinear2d", "Bicubic2d", "Bilinear2dAA", "Nearest2d"]), *[st.integers(1, 60)] * 4
)
def test_resample(kernels, dtype, name, height, width, new_height, new_width):
    declaration = getattr(upsample_nearest if "Nearest" in name else upsample_filtered, name)
    x = tensor((2, 2, height, width), dtype).channels_first()
    assert_agrees(declaration.forms(x, (new_height, new_width))[0], kernels)


@given(SETS, DTYPES, SOME_CHIPS, st.integers(8, 3000), st.data())
def test_streams(kernels, dtype, chip, length, data):
    step = data.draw(st.integers(1, 2))
    x = tensor((2, 4, 3, length * step), dtype).move_axis(1, 2).slice(3, 0, None, step)
    other = tensor(data.draw(st.sampled_from([(3, 1, 1), (length,), x.shape])), dtype, 1)
    ops = [arithmetic.Add(x, other, 1), arithmetic.Sub(x, other, 1), arithmetic.Mul(x, other), Cat([x, x], 3), Copy(x)]
    ops += [
        Softmax(x, 1),
        Softmax(x, 2),
        GroupNorm(x, tensor(3, dtype), tensor(3, dtype, 1), 2, 3, 4 * length, 3, 1e-5),
    ]
    for op in ops:
        assert_agrees(op, kernels, chip)


@given(SETS, st.integers(1, 50), st.sampled_from([7, 16, 21, 140, 1100]), st.permutations(range(3)))
def test_transposed_inputs(kernels, rows, columns, order):
    x = tensor((3, rows, columns)).permute(order)
    dense, scale = tensor(x.shape, seed=1), tensor(x.shape[-1:], seed=2)
    for op in (Copy(x), Cast(x, F16), arithmetic.Sub(dense, x, 1), arithmetic.Div(x, dense), arithmetic.Mul(x, x)):
        assert_agrees(op, kernels, tolerance=0)
    assert_agrees(LayerNorm(x, x.shape[-1:], scale, scale, 1e-5), kernels)


@pytest.mark.parametrize("kernels", [kernels.name for kernels in usable_kernels()])
@pytest.mark.parametrize("soc", ["Ascend910B4", "Ascend310B4"])
def test_every_half_precision_value_converts_and_activates_alike(kernels, soc):
    floats = np.arange(0, 2**32, 0x7FF, dtype=np.uint32)[::3].view(F32)
    ties = (np.arange(2**19, dtype=np.uint32) << 13 | 1 << 12).view(F32)
    with np.errstate(all="ignore"):
        for dtype in (F16, BF16):
            every = Tensor.constant(np.arange(2**16, dtype=np.uint16).view(dtype))
            for op in (Cast(every, F32), Cast(Tensor.constant(np.concatenate([floats, ties])), dtype)):
                [got], [want] = both(op, kernels, CHIPS[soc])
                np.testing.assert_array_equal(got.astype(F32), want.astype(F32))
        x = Tensor.constant(np.arange(2**16, dtype=np.uint16).view(F16).astype(F32))
        plain = [activations.Relu(x), activations.Sigmoid(x), activations.Silu(x), activations.Hardswish(x)]
        np.testing.assert_allclose(*both(activations.GeluV2(x, 0), kernels), rtol=1e-6, atol=1e-6)
        plain += [activations.Hardsigmoid(x), maths.Tanh(x), maths.Round(x)]
        for op in (*plain, activations.LeakyRelu(x, 0.1), activations.Clamp(x, None, 6)):
            np.testing.assert_allclose(*both(op, kernels), rtol=1e-6, atol=1e-36)


def test_runs_repeat_from_several_threads_and_agree_with_plain_numpy(monkeypatch):
    model = yolo(64)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    program, scenes = onnx2cann.compile(model), [scene_for(model, seed) for seed in range(4)]
    alone = [program.run(scene)["output0"] for scene in scenes]
    with ThreadPoolExecutor(4) as pool:
        for got, want in zip(pool.map(program.run, scenes * 5), alone * 5):
            np.testing.assert_array_equal(got["output0"], want)
    monkeypatch.setenv("ONNX2CANN_KERNELS", "numpy")
    assert_close(onnx2cann.compile(model).run(scenes[0])["output0"], alone[0], 1e-4)


def test_a_long_sum_before_a_pool_with_indices_rounds_little():
    x, w = (random_array(shape) for shape in ((1, 64, 16, 16), (8, 64, 3, 3)))
    body = """c = Conv(x, w)  p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)
        u = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i)"""
    got = onnx2cann.compile(parse_model(f"g (float[1,64,16,16] x) => (c, u) {{ {body} }}", w=w)).run({"x": x})["c"]
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 3), (2, 3))
    want = np.einsum("nchwij,fcij->nfhw", windows, w.astype(float))
    assert np.linalg.norm(got - want) < 2e-7 * np.linalg.norm(want)  # one sum of 576 terms is off by 4e-7


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    "node",
    [
        "Conv<dilations = [6, 6], pads = [6, 6, 6, 6]>",
        "Conv<dilations = [2, 2], pads = [2, 2, 2, 2]>",
        "Conv<group = 2, pads = [1, 1, 1, 1]>",
        "ConvTranspose<strides = [2, 2]>",
    ],
)
def test_an_infinite_weight_meets_the_padding_as_its_numpy_meaning_says(node, is_constant, monkeypatch):
    x, w = np.ones((1, 2, 4, 4), F32), np.ones((2, 1 if "group" in node else 2, 3, 3), F32)
    w[0, 0, 0, 0] = np.inf
    if is_constant:
        model, feeds = parse_model(f"g (float[1,2,4,4] x) => (y) {{ y = {node}(x, w) }}", w=w), {"x": x}
    else:
        model = parse_model(f"g (float[1,2,4,4] x, float{list(w.shape)} w) => (y) {{ y = {node}(x, w) }}")
        feeds = {"x": x, "w": w}
    got = onnx2cann.compile(model).run(feeds)["y"]
    monkeypatch.setenv("ONNX2CANN_KERNELS", "numpy")
    np.testing.assert_array_equal(got, onnx2cann.compile(model).run(feeds)["y"])
