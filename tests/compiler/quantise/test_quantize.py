"""`quantize`, judged by onnxruntime on the file that it writes."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import onnx2cann
from onnx2cann.compiler.quantise import api
from tests.passes.quantised.test_quantised import network, relative
from tests.support import oracle, parse_model, random_array


def samples(shape=(1, 3, 12, 12), count=24):
    return [{"x": random_array(shape, seed=seed)} for seed in range(count)]


def error_of(path, model, feeds, name="y"):
    return relative(oracle(onnx.load(path), feeds)[name], oracle(model, feeds)[name])


def test_the_file_is_standard_qdq_within_ascends_constraints_and_the_same_each_time(tmp_path):
    result = onnx2cann.quantize(network(), samples(), path := tmp_path / "int8.onnx", soc="Ascend310P3")
    onnx2cann.quantize(network(), samples(), again := tmp_path / "again.onnx", soc="Ascend310P3")
    assert path.read_bytes() == again.read_bytes()
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    assert error_of(path, network(), samples(count=30)[-1], "z") < 0.03
    assert result.passed and result.int8_share > 0.5 and len(result.report.to_dict()["samples"]) == 6

    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "QuantizeLinear":
            assert constants[node.input[1]].shape == ()
        elif node.op_type == "DequantizeLinear" and node.input[0] in constants:
            assert not constants[node.input[2]].any()
            assert constants[node.input[1]].ndim == 0 or node.name.startswith("c")

    notes = onnx2cann.export(path, tmp_path / "atc").notes
    assert not [note for note in notes if "requantised" in note or "float arithmetic" in note]
    feeds = samples(count=1)[0]
    assert relative(onnx2cann.compile(tmp_path / "atc/model.onnx").run(feeds)["z"], oracle(model, feeds)["z"]) < 3e-3
    assert "force_fp16" in (tmp_path / "atc/convert.sh").read_text()


def test_channels_of_very_different_sizes_are_equalised(tmp_path):
    sizes = np.logspace(0, -2, 16, dtype=np.float32)
    text = "g (float[1,16,8,8] x) => (y) { a = Mul(x, s)  r = Relu(a)  y = Conv<group=16>(r, w) }"
    model = parse_model(text, s=sizes[:, None, None], w=random_array((16, 1, 3, 3)) / sizes[:, None, None, None])
    onnx2cann.quantize(model, samples((1, 16, 8, 8)), path := tmp_path / "int8.onnx")
    assert error_of(path, model, samples((1, 16, 8, 8), 30)[-1]) < 0.03  # one scale for all would lose 20%


@pytest.mark.parametrize(
    ("node", "shape", "weight"),
    [
        ("ConvTranspose<strides=[2,2]>(x, w, b)", (1, 4, 5, 5), (4, 6, 2, 2)),
        ("ConvTranspose<group=2>(x, w, b)", (1, 4, 5, 5), (4, 3, 3, 3)),
        ('Conv<group=2, auto_pad="SAME_UPPER">(x, w, b)', (1, 4, 4, 5, 5), (6, 2, 2, 2, 2)),
        ("Gemm(x, w, b)", (3, 4), (4, 6)),
        ("Gemm<transB=1>(x, w, b)", (3, 4), (6, 4)),
        ("MatMul(x, w)", (2, 3, 4), (4, 6)),
    ],
)
def test_each_kind_of_layer_is_quantised_and_deployed(tmp_path, node, shape, weight):
    model = parse_model(f"g (float{list(shape)} x) => (y) {{ y = {node} }}", w=random_array(weight), b=random_array(6))
    assert onnx2cann.quantize(model, samples(shape), path := tmp_path / "int8.onnx").int8_share == 1
    assert "1 layer in INT8" in onnx2cann.export(path, tmp_path / "atc").notes[0]
    assert b"transB" not in (tmp_path / "atc/model.onnx").read_bytes()  # nor does AMCT write it
    feeds = samples(shape)[0]
    assert error_of(path, model, feeds) < 0.03
    deployed = onnx2cann.compile(tmp_path / "atc/model.onnx").run(feeds)["y"]
    assert relative(deployed, oracle(onnx.load(path), feeds)["y"]) < 3e-3


def test_a_layer_that_costs_much_and_saves_little_stays_in_float_with_those_that_must(tmp_path):
    text = """g (float[1,16,16,16] x) => (y) <float far = {300}, int64[3] line = {1, 1, 256}> {
        [big] a = Conv<pads=[1,1,1,1]>(x, w)  n = Tanh(a)  t = Add(n, far)  [frail] d = Conv(t, v)
        l = Reshape(d, line)  [thin] y = Conv(l, u)
    }"""
    pair = np.array([1, -1] * 8, np.float32).reshape(1, 16, 1, 1)
    model = parse_model(text, w=random_array((16, 16, 3, 3)) / 12, v=pair, u=random_array((1, 1, 3)))
    result = onnx2cann.quantize(model, samples((1, 16, 16, 16)), tmp_path / "int8.onnx", precision="origin")
    assert list(result.float_layers) == ["thin", "frail"] and "only 2D" in result.float_layers["thin"]
    assert 0.99 < result.int8_share < 1


def test_a_float16_model_keeps_its_interface(tmp_path):
    text = "g (float16[1,3,8,8] x) => (y) { [a] c = Conv(x, w, b)  r = Relu(c)  [b] d = Conv(r, v)  y = Add(d, r) }"
    shapes = {"w": (4, 3, 3, 3), "b": 4, "v": (4, 4, 1, 1)}
    model = parse_model(text, **{name: random_array(shape, np.float16) for name, shape in shapes.items()})
    halves = [{"x": feeds["x"].astype(np.float16)} for feeds in samples((1, 3, 8, 8))]
    result = onnx2cann.quantize(model, halves, path := tmp_path / "int8.onnx")
    assert result.int8_share == 1
    assert "2 layers in INT8" in onnx2cann.export(path, tmp_path / "atc").notes[0]
    want = oracle(model, halves[0])["y"].astype(np.float32)
    for got in (oracle(onnx.load(path), halves[0]), onnx2cann.compile(tmp_path / "atc/model.onnx").run(halves[0])):
        assert got["y"].dtype == np.float16 and relative(got["y"], want) < 0.03


def brightness_classes(folder, frail):
    """A classifier of dark and light pictures. The frail layers see them on top of 1000, where INT8 loses them."""
    for number in range(24):
        pixels = np.random.default_rng(number).integers(0, 60, (8, 8, 3), np.uint8) + np.uint8(number // 3 % 2 * 190)
        (own := folder / str(number // 3 % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(own / f"{number:02}.png")
    text = """g (float[1,3,8,8] x) => (y) {
        a = Add(x, up1)  [first] b = Conv(a, w1, down1)  c = Tanh(b)
        d = Add(c, up2)  [second] e = Conv(d, w2, down2)
        f = GlobalAveragePool(e)  h = Flatten(f)  y = Softmax(h)
    }"""
    up1, up2 = (np.float32(1000 * (name in frail)) for name in ("first", "second"))
    w1, w2 = np.ones((1, 3, 1, 1), np.float32), np.array([-4, 4], np.float32).reshape(2, 1, 1, 1)
    return parse_model(
        text, up1=up1, up2=up2, w1=w1, w2=w2, down1=-3 * (up1 + np.float32([0.5])), down2=-up2 * w2.ravel()
    )


@pytest.mark.parametrize(("frail", "passed"), [(["first"], True), (["first", "second"], False)])
def test_the_labels_decide_with_max_drop(tmp_path, frail, passed):
    model, path = brightness_classes(tmp_path / "set", frail), tmp_path / "int8.onnx"
    options = {"labels": tmp_path / "set", "max_drop": 0.01, "task": "classification", "precision": "origin"}
    result = onnx2cann.quantize(model, None, path, **options)
    labelled = result.report.to_dict()["labelled"]
    assert result.passed == passed == (labelled["compiled"] == 1) and labelled["reference"] == 1
    assert ("cannot be reached" in " ".join(result.notes)) != passed and path.exists()
    assert not passed or list(result.float_layers) == ["first"]


def test_a_bad_output_path_and_labels_that_do_not_fit_are_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "gather", None)
    model = brightness_classes(tmp_path / "set", [])
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file/deeper/int8.onnx"):
        with pytest.raises(onnx2cann.Error, match="cannot write"):
            onnx2cann.quantize(model, samples((1, 3, 8, 8)), path)
    with pytest.raises(onnx2cann.Error, match="labels"):
        onnx2cann.quantize(model, tmp_path / "set", tmp_path / "new/int8.onnx", labels=tmp_path / "set", task="generic")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "set"]


def test_kept_layers_do_not_slow_the_estimate_that_int8_is_held_against(tmp_path):
    plain, kept = (
        onnx2cann.quantize(network(), samples(count=4), tmp_path / "int8.onnx", keep_dtype=keep)
        for keep in ([], ["c1"])
    )
    assert kept.float_om_seconds == plain.float_om_seconds and "--keep-dtype" in kept.float_layers["c1"]


def test_the_next_command_takes_the_camera_along_and_works(cli, tmp_path):
    onnx.save(brightness_classes(tmp_path / "set", []), "m.onnx")
    result = cli("quantize", "m.onnx", "--input", "set", "--bgr", "--pixels", "rgb", "--soc", "Ascend310P3")
    command = result.out.split("Next: onnx2cann ")[1].split()
    assert result.status == 0 and "--bgr" in command and cli(*command).status == 0
    assert (tmp_path / "atc/aipp.cfg").exists()


def test_few_and_blank_photos_get_warnings(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    Image.new("RGB", (30, 20), "red").save(folder / "a.png")
    for name in "bc":
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)).save(folder / f"{name}.png")
    notes = " ".join(onnx2cann.quantize(network(), folder, tmp_path / "int8.onnx", letterbox=True).notes)
    assert "1 blank sample, such as a.png" in notes and "only 1 sample" in notes


def test_what_cannot_be_quantised_is_refused(tmp_path):
    onnx.save(network(), path := tmp_path / "m.onnx")
    with pytest.raises(onnx2cann.Error, match="would destroy the model"):
        onnx2cann.quantize(path, samples(), path)
    with pytest.raises(onnx2cann.Error, match="needs real samples"):
        onnx2cann.quantize(path, None, tmp_path / "int8.onnx")
    with pytest.raises(onnx2cann.Error, match="no layer that ATC can quantise"):
        onnx2cann.quantize(parse_model("g (float[4] x) => (y) { y = Relu(x) }"), samples((4,)), tmp_path / "int8.onnx")
    onnx2cann.quantize(path, samples(count=4), tmp_path / "int8.onnx")
    with pytest.raises(onnx2cann.Error, match="quantised already"):
        onnx2cann.quantize(tmp_path / "int8.onnx", samples(), tmp_path / "again.onnx")
