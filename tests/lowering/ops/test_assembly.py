"""Joining, repeating and padding, against PyTorch."""

import numpy as np
import pytest

from onnx2cann.lowering.declare.run_time import l0_chain
from onnx2cann.lowering.ir.dtypes import BF16
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.assembly import Cat, ConstantPadNd, ReflectionPad2d, Repeat, ReplicationPad2d
from onnx2cann.lowering.target.chips import find_chip
from tests.support import assert_close, from_torch, random_array, run_call, to_torch, with_results

torch = pytest.importorskip("torch")


def tensor(*shape, dtype=np.float32):
    return Tensor.constant(random_array(shape, dtype))


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.int64])
def test_kernels_match_pytorch(dtype):
    x = tensor(2, 5, 3, 4, dtype=dtype).permute((0, 2, 3, 1))
    t, pad = to_torch(x.value), torch.nn.functional.pad
    for op, want in [
        (Cat([x, x.slice(2, 1)], -2), torch.cat([t, t[:, :, 1:]], -2)),
        (Repeat(x, [1, 2, 0, 3]), t.repeat(1, 2, 0, 3)),
        (Repeat(x, [2, 1, 3, 2]), t.repeat(2, 1, 3, 2)),
        (ConstantPadNd(x, [1, 2, 0, 3, 4, 0], 7), pad(t, [1, 2, 0, 3, 4, 0], value=7)),
        (ReflectionPad2d(x, [1, 4, 3, 0]), pad(t, [1, 4, 3, 0], "reflect")),
        (ReplicationPad2d(x, [1, 4, 3, 0]), pad(t, [1, 4, 3, 0], "replicate")),
    ]:
        assert_close(run_call(op), from_torch(want), 0)


@pytest.mark.parametrize(
    ("op", "rule"),
    [
        (Cat([tensor(2, 3), tensor(3, 3)], 1), "differ only along 'dim'"),
        (Cat([tensor(2, 3, 4), tensor(2, 3, 4).channels_first()], 1), "takes format ND"),
        (Cat([tensor(2, dtype=np.uint32)] * 2, 0), "got u32"),
        (ConstantPadNd(tensor(0, 2), [1, 1, 0, 0], 0), "padded axis empty"),
        (ReflectionPad2d(tensor(1, 2, 3), [0, 0, 2, 0]), "below its axis"),
        (ReflectionPad2d(tensor(2, 3), [1, 1, 1, 1]), "rank 3 to 4"),
        (ReplicationPad2d(tensor(1, 2, 3, dtype=bool), [1, 1, 1, 1]), "got bool"),
    ],
)
def test_refusals(op, rule):
    with pytest.raises(Refusal, match=rule):
        run_call(op)


@pytest.mark.parametrize(("soc", "kernels"), [("Ascend910B4", 3), ("Ascend950PR_9599", 1)])
def test_many_inputs_are_joined_in_rounds(soc, kernels):
    steps = l0_chain(with_results(Cat([tensor(2, 1)] * 40, 1)), find_chip(soc)).steps
    joins = [step for step in steps if step.name == "ConcatD"]
    assert (len(joins), joins[-1].type.shape) == (kernels, (2, 40))
