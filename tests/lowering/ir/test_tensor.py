import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx2cann.lowering.ir.dtypes import F32
from onnx2cann.lowering.ir.sizes import variable
from onnx2cann.lowering.ir.tensor import Tensor


@settings(max_examples=400)
@given(st.data())
def test_views_agree_with_numpy(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 4, 6]), min_size=1, max_size=4))
    base = array = np.arange(math.prod(shape)).reshape(shape)
    tensor = Tensor.constant(array)
    for kind in data.draw(st.lists(st.sampled_from(["permute", "slice", "broadcast", "reshape"]), max_size=5)):
        if kind == "permute":
            axes = data.draw(st.permutations(range(array.ndim)))
            array, tensor = array.transpose(axes), tensor.permute(axes)
        elif kind == "slice":
            axis, start, step = (data.draw(st.integers(*span)) for span in ((0, array.ndim - 1), (0, 1), (1, 2)))
            array, tensor = (
                array[(slice(None),) * axis + (slice(start, None, step),)],
                tensor.slice(axis, start, None, step),
            )
        elif kind == "broadcast":
            array, tensor = np.broadcast_to(array, (2, *array.shape)), tensor.broadcast_to((2, *array.shape))
        elif array.size:
            first = data.draw(st.sampled_from([d for d in range(1, array.size + 1) if array.size % d == 0]))
            array = array.reshape(first, -1)
            tensor = tensor.reshaped(array.shape)
            assert (tensor is not None) == np.shares_memory(array, base)
            if tensor is None:
                return
        np.testing.assert_array_equal(tensor.value, array)
        assert tensor.is_contiguous == array.flags.c_contiguous and tensor.end <= tensor.buffer.size


def test_tensors_and_types_with_run_time_sizes_compare_by_their_formulas():
    n, m = variable(0, 8), variable(0, 8)
    whole = Tensor.empty(F32, (8, 2))
    views = [whole.with_lengths((length, 2)) for length in (n, n + 0, m, 1, 8 - n, 8 - 2 * n)]
    for things in (views, [view.type for view in views]):
        assert [thing == things[0] for thing in things] == [True, True, False, False, False, False]
        assert [thing != things[0] for thing in things] == [False, False, True, True, True, True]
        assert len(set(things)) == 5
