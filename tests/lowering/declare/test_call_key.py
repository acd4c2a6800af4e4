from onnx2cann.lowering.declare.call_key import call_key
from onnx2cann.lowering.ir.dtypes import F16, F32
from onnx2cann.lowering.ir.tensor import Tensor
from onnx2cann.lowering.ops.activations import LeakyRelu


def key(x: Tensor, slope: float = 0.1, *, in_place: bool = False) -> str:
    return call_key(LeakyRelu(x, slope).replace(out=x if in_place else Tensor.empty(x.dtype, x.shape)))


def work_part(key: str) -> str:
    return key.partition("-")[0]


def test_buffers_and_offsets_do_not_count():
    assert key(Tensor.empty(F16, (2, 3))) == key(Tensor.empty(F16, (4, 3)).slice(0, 2))


def test_types_shapes_and_arguments_change_the_work():
    x = Tensor.empty(F16, (2, 3))
    keys = [key(x), key(x, 0.2), key(Tensor.empty(F32, (2, 3))), key(Tensor.empty(F16, (3, 2)))]
    assert len(set(map(work_part, keys))) == 4


def test_strides_and_the_twin_change_only_the_form():
    x = Tensor.empty(F16, (2, 3))
    keys = [key(x), key(x, in_place=True), key(Tensor.empty(F16, (3, 2)).permute([1, 0]))]
    assert len(set(keys)) == 3
    assert len(set(map(work_part, keys))) == 1
