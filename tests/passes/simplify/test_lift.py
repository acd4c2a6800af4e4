"""Nodes of older opsets that cannot be restated."""

import numpy as np
import pytest

import onnx2cann
from tests.support import parse_model


def test_an_absurd_number_of_channels_in_an_old_group_normalization_is_refused():
    text = f"g (float[1,{2**40},2] x) => (y) {{ y = GroupNormalization<num_groups = 2>(x, scale, scale) }}"
    with pytest.raises(onnx2cann.Error, match="channels, over the limit"):
        onnx2cann.compile(parse_model(text, opset=18, scale=np.ones(2, np.float32)))
