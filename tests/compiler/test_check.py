import json

import onnx
import pytest

import onnx2cann
from onnx2cann.models import unet
from tests.support import parse_model


def test_check_gives_a_row_for_each_family(cli):
    onnx.save(unet(16, 2), "m.onnx")
    result = cli("check", "m.onnx", "--soc", "all", "--format", "json")
    rows = {row["family"]: row for row in json.loads(result.out)}
    assert result.status == 0 and list(rows) == ["310B", "310P", "910", "A2", "A3", "950"]
    assert not rows["A2"]["unlisted"] and "aclnnInplaceRelu" in rows["310P"]["unlisted"]
    assert "float16" in rows["310P"]["caveats"][0] and not rows["310B"]["caveats"]


def test_check_names_what_blocks_a_family(cli):
    onnx.save(parse_model("g (bfloat16[2] x) => (y) { [act] y = Sigmoid(x) }"), "m.onnx")
    result = cli("check", "m.onnx", "--soc", "all")
    verdicts = {line.split()[0]: line.split()[2] for line in result.out.splitlines()[1:7]}
    assert result.status == 1 and (verdicts["310P"], verdicts["A2"]) == ("no", "yes")
    assert "Sigmoid 'act'" in result.out and "ops-nn/activation/sigmoid" in result.out


def test_unlisted_calls_make_one_warning_and_strict_refuses_them(cli):
    onnx.save(unet(16, 2), "m.onnx")
    assert cli("compile", "m.onnx", "--soc", "Ascend310B4").err.count("not listed") == 1
    with pytest.raises(onnx2cann.Error, match="not listed for the 310B"):
        onnx2cann.compile("m.onnx", soc="Ascend310B4", strict=True)


def test_a_caveat_of_a_later_set_of_shapes_is_given():
    model = parse_model("g (float[1,3,h,w] x, float[1,4,4,2] grid) => (y) { y = GridSample(x, grid) }")

    def caveats(*sizes):
        return onnx2cann.compile(model, soc="Ascend310P3", dynamic_image_size=sizes)._module.caveats

    assert not caveats((8, 8), (16, 16))
    assert ["AI CPU" in caveat for caveat in caveats((8, 8), (128, 128))] == [True]
