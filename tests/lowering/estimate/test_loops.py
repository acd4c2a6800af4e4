"""The estimate counts the calls of a loop once for each step."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.run.simulate.machine import Machine
from onnx2cann.lowering.estimate.loops import runs_of_calls
from tests.support import node_model, parse_model, random_array

BODY = "b (int64 i, bool go, float[2] v) => (bool more, float[2] w) {{ more = Identity(go)  {} }}"
GROWS = BODY.format("w = Sin(v)")


def lstm_estimate(steps):
    inputs = [random_array(shape) for shape in ((steps, 1, 4), (1, 32, 4), (1, 32, 8))]
    model, _ = node_model("LSTM", inputs, constants=(1, 2), hidden_size=8)
    return onnx2cann.compile(model).describe()["estimate"]


def runs_of_sin(text, **weights):
    calls = onnx2cann.compile(parse_model(text, **weights)).describe()["calls"]
    return [call["estimate"]["runs"] for call in calls if call["op"].endswith("Sin")]


@pytest.mark.parametrize("key", ["seconds", "launches", "floor_seconds", "om_seconds"])
def test_a_long_lstm_costs_about_as_much_a_step_as_an_unrolled_one(key):
    unrolled, looped = lstm_estimate(16)[key] / 16, lstm_estimate(500)[key] / 500
    assert 0.7 * unrolled < looped < 1.7 * unrolled


def test_the_runs_are_those_of_the_simulator():
    inputs = [random_array(shape) for shape in ((20, 1, 4), (2, 8, 4), (2, 8, 8))]
    model, feeds = node_model("RNN", inputs, constants=(1, 2), hidden_size=8, direction="bidirectional")
    module = onnx2cann.compile(model)._module
    machine = Machine(module.variants[0], module.chip)
    machine.load(feeds)
    calls, counted = module.routine.calls, [0] * len(module.routine.calls)
    for position in machine._schedule.order():
        machine._schedule.kernel(calls[position])()
        counted[position] += 1
    on_device = [position for position, call in enumerate(calls) if not call.op.api.on_host]
    runs = runs_of_calls(module.routine)
    assert [runs[position] for position in on_device] == [counted[position] for position in on_device]
    assert set(runs) == {1, 20}


def test_nested_loops_multiply():
    inner = GROWS.replace("float[2] v", "float[2] u").replace("Sin(v)", "Sin(u)")
    for old, new in (("int64 i", "int64 j"), ("go", "on"), ("more", "again"), (" w", " t")):
        inner = inner.replace(old, new)
    outer = BODY.format(f"w = Loop<body = {inner}>(many, go, v)")
    text = f"g (float[2] x) => (y) {{ y = Loop<body = {outer}>(few, yes, x) }}"
    assert runs_of_sin(text, few=np.int64(3), many=np.int64(5000), yes=True) == [15000]


def test_a_loop_without_a_known_count_runs_once():
    given = f"g (float[2] x, int64 n) => (y) {{ y = Loop<body = {GROWS}>(n, yes, x) }}"
    endless = f"g (float[2] x, bool c) => (y) {{ y = Loop<body = {GROWS}>(vast, c, x) }}"
    assert runs_of_sin(given, yes=True) == [1]
    assert runs_of_sin(endless, vast=np.int64(2**63 - 1)) == [1]
