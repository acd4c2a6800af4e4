"""A pointwise convolution with one filter, as in YOLOv8's DFL head."""

import pytest

from tests.support import SOCS, assert_matches_onnxruntime, names, node_model, random_array


def cube_calls(shape, weight_shape=(1, 16, 1, 1), bias=(), soc="Ascend910B4", precision="origin", **attributes):
    inputs = [random_array(shape), random_array(weight_shape, seed=1), *bias]
    model, feeds = node_model("Conv", inputs, constants=(1, 2), **attributes)
    tolerance = 1e-5 if precision == "origin" else 2e-3
    calls = assert_matches_onnxruntime(model, feeds, tolerance, soc=soc, precision=precision)
    assert all(call.nodes == ("node",) for call in calls)
    return [name for name in names(calls) if name in ("aclnnConvolution", "aclnnMatmul")]


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("batch", [1, 2])
def test_a_long_plane_takes_one_call_on_every_chip(soc, batch):
    assert len(cube_calls((batch, 16, 4, 4200), soc=soc, precision="fp16")) == 1


@pytest.mark.parametrize("batch", [1, 3])
def test_it_is_a_matrix_product_where_that_converts_no_layout(batch):
    assert cube_calls((batch, 16, 4, 50)) == ["aclnnMatmul"]
    assert cube_calls((batch, 16, 4, 50), soc="Ascend310B4") == ["aclnnConvolution"]


def test_a_plane_that_cannot_be_folded_goes_in_strips():
    assert cube_calls((1, 16, 1, 4099), soc="Ascend310P3", precision="fp16") == ["aclnnConvolution"] * 2


@pytest.mark.parametrize(
    "change",
    [
        {"weight_shape": (2, 16, 1, 1)},
        {"weight_shape": (1, 16, 1, 2)},
        {"bias": [random_array((1,))]},
        {"strides": [1, 2]},
        {"pads": [0, 0, 0, 1]},
    ],
)
def test_near_misses_stay_convolutions(change):
    assert cube_calls((1, 16, 4, 50), **change) == ["aclnnConvolution"]
