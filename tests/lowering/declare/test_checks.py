"""A refusal names the parameter at fault, even where one tensor is passed for several."""

import pytest

from onnx2cann.lowering.ir.dtypes import F32, I32
from onnx2cann.lowering.ir.refusal import Refusal
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.indexing import Gather
from onnx2cann.lowering.target.chips import DEFAULT_CHIP


def test_a_tensor_passed_twice_is_named_by_the_parameter_that_refuses_it():
    floats, integers = Tensor.empty(F32, (2, 2)), Tensor.empty(I32, (2, 2))
    with pytest.raises(Refusal, match="takes i32, i64 for 'index' on this chip, got f32"):
        Gather(floats, 0, floats).replace(out=floats).validate(DEFAULT_CHIP)
    with pytest.raises(Refusal, match="needs one dtype for 'self' and 'out'"):
        Gather(integers, 0, integers).replace(out=floats).validate(DEFAULT_CHIP)
