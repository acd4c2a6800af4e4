"""RNN, GRU and LSTM, against onnxruntime."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.lowering.rules.recurrent import MAX_UNROLLED_STEPS
from tests.lowering.rules.detection import DEVICES
from tests.support import (
    SOCS,
    assert_close,
    assert_matches_onnxruntime,
    node_model,
    oracle,
    parse_model,
    random_array,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LONG = MAX_UNROLLED_STEPS + 3
WEIGHTS = (1, 2, 3, 7)


def operands(op, steps, directions=2, batch=3, lengths=None, seed=0):
    width = GATES[op] * 4
    shapes = [(steps, batch, 5), (directions, width, 5), (directions, width, 4), (directions, 2 * width)]
    shapes += [(directions, batch, 4)]
    if op == "LSTM":
        shapes += [(directions, batch, 4), (directions, 12)]
    arrays = [random_array(shape, seed=10 * seed + index) * np.float32(0.4) for index, shape in enumerate(shapes)]
    return [*arrays[:4], None if lengths is None else np.array(lengths, np.int32), *arrays[4:]]


def layer(op, inputs, constants=WEIGHTS, **attributes):
    attributes.setdefault("direction", "bidirectional")
    return node_model(op, inputs, constants, outputs=3 if op == "LSTM" else 2, hidden_size=4, **attributes)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("seed", range(18))
def test_any_mix_of_inputs_and_attributes(op, seed):
    rng = np.random.default_rng(seed)
    direction = ("forward", "reverse", "bidirectional")[seed % 3]
    steps, batch = rng.choice([1, 4, LONG]), rng.integers(1, 4)
    inputs = operands(op, steps, 1 + (seed % 3 == 2), batch, rng.integers(0, steps + 1, batch), seed)
    inputs[3:] = [x if rng.random() < 0.6 else None for x in inputs[3:]]
    attributes = {"clip": 0.6} if rng.random() < 0.4 else {}
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = int(rng.integers(2))
    constants = [position for position in range(1, 8) if rng.random() < 0.6]
    assert_matches_onnxruntime(*layer(op, inputs, constants, direction=direction, **attributes))


@pytest.mark.parametrize(
    ("op", "activations", "alphas", "betas"),
    [
        ("LSTM", "HardSigmoid LeakyRelu Softsign Sigmoid ScaledTanh Elu", [0.3, 0.2, 0.9, 0.7], [0.4, 1.3]),
        ("GRU", "Sigmoid Affine HardSigmoid ThresholdedRelu", [0.5, 0.25, 0.1], [0.1, 0.45]),
        ("GRU", "HardSigmoid LeakyRelu Sigmoid Elu", [], []),
        ("RNN", "Relu Softplus", [], []),
    ],
)
def test_activations_take_their_parameters_in_order(op, activations, alphas, betas):
    parameters = {"activation_alpha": alphas, "activation_beta": betas} if alphas else {}
    assert_matches_onnxruntime(*layer(op, operands(op, 4), activations=activations.split(), **parameters))


def test_thresholded_relu_has_the_default_that_onnx_gives():
    """onnxruntime's default is 0, so it is told."""
    inputs, activations = operands("RNN", 4), ["ThresholdedRelu"] * 2
    want = oracle(*layer("RNN", inputs, activations=activations, activation_alpha=[1.0, 1.0]))
    model, feeds = layer("RNN", inputs, activations=activations)
    assert_close(onnx2cann.compile(model).run(feeds)["y0"], want["y0"])


@pytest.mark.parametrize("op", GATES)
def test_batch_first_is_the_transpose(op):
    """onnxruntime has only the other layout."""
    inputs = operands(op, LONG, lengths=[LONG, 2, 7])
    y, *states = oracle(*layer(op, inputs)).values()
    swapped = [x.swapaxes(0, 1) if position in (0, 5, 6) else x for position, x in enumerate(inputs)]
    model, feeds = layer(op, swapped, layout=1)
    wanted = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for got, want in zip(onnx2cann.compile(model).run(feeds).values(), wanted, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("soc", SOCS)
@pytest.mark.parametrize("precision", ["origin", "fp16"])
@pytest.mark.parametrize("op", GATES)
def test_every_chip(op, precision, soc):
    for steps in (3, LONG):
        model, feeds = layer(op, operands(op, steps, lengths=[steps, 0, 2]))
        assert_matches_onnxruntime(model, feeds, 5e-3, soc=soc, precision=precision)


def test_a_longer_sequence_takes_no_more_calls():
    short, long = (assert_matches_onnxruntime(*layer("LSTM", operands("LSTM", steps))) for steps in (LONG, 400))
    assert len(long) == len(short)


@pytest.mark.parametrize("device", DEVICES)
def test_a_saved_program_takes_any_lengths(device, tmp_path):
    model, feeds = layer("LSTM", operands("LSTM", LONG, lengths=[LONG, 1, 7]))
    onnx2cann.compile(model).save(tmp_path / "long.cann")
    program = onnx2cann.load(tmp_path / "long.cann")
    for lengths in ([LONG, 1, 7], [0, LONG - 1, 2]):
        feeds["x4"] = np.array(lengths, np.int32)
        got = program.run(feeds, device)
        for name, want in oracle(model, feeds).items():
            assert_close(got[name], want)
    with pytest.raises(onnx2cann.Error, match=f"sequence_lens must be from 0 to {LONG}"):
        program.run(feeds | {"x4": np.array([LONG + 1, 1, 1], np.int32)}, device)


def test_padding_past_a_sequence_is_never_seen():
    inputs = operands("GRU", 4, lengths=[4, 1, 2])
    want = oracle(*layer("GRU", inputs))
    inputs[0][2:, 1:] = np.nan
    model, feeds = layer("GRU", inputs)
    for name, got in onnx2cann.compile(model).run(feeds).items():
        assert_close(got, want[name])


@pytest.mark.parametrize("axis", [0, 1])
def test_the_data_may_decide_the_steps_or_the_batch(axis):
    _, w, r, *_ = operands("LSTM", 5)
    text = f"""g (float[5,5,5] all, bool[5] keep) => (y, h, c) {{
        x = Compress<axis={axis}>(all, keep)  y, h, c = LSTM<hidden_size=4, direction="bidirectional">(x, w, r) }}"""
    feeds = {"all": random_array((5, 5, 5)), "keep": np.array([True, False, True, True, False])}
    assert_matches_onnxruntime(parse_model(text, w=w, r=r), feeds)


@pytest.mark.parametrize(
    ("attributes", "lengths", "message"),
    [
        ({"direction": "forward"}, None, r"W must have the shape \[1, 12, 5\]"),
        ({"activations": ["Tanh"]}, None, "needs 4 activations"),
        ({"activations": ["Tanh", "Swish"] * 2}, None, "an activation is 'swish'"),
        ({"activations": ["Tanh", "Affine"] * 2}, None, "needs a value in activation_alpha"),
        ({}, [1, -1, 2], "sequence_lens must be from 0 to 3"),
    ],
)
def test_what_makes_no_sense_is_refused(attributes, lengths, message):
    model, _ = layer("GRU", operands("GRU", 3, lengths=lengths), (*WEIGHTS, 4), **attributes)
    with pytest.raises(onnx2cann.Error, match=message):
        onnx2cann.compile(model)
