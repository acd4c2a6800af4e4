"""The simulator fuses an activation only where the memory plan allows it, and unrolls loops that it can foresee."""

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.module import Variant
from onnx2cann.compiler.optimise.memory_plan import MemoryPlan
from onnx2cann.compiler.optimise.verify_plan import verify_plan
from onnx2cann.compiler.run.simulate import schedule
from onnx2cann.compiler.run.simulate.machine import Machine
from onnx2cann.lowering.rules import loops
from tests.support import assert_close, names, oracle, parse_model, random_array, random_feeds

MODEL = parse_model(
    """g (float[1,8,64,64] x) => (y) {
        a = Softmax(x)  c = Conv<pads = [1, 1, 1, 1]>(a, w)  s = Sigmoid(c)  m = Mul(c, s)  y = Softmax(m) }""",
    w=random_array((8, 8, 3, 3)),
)
SLOT = 2**18


@pytest.mark.parametrize(("result_offset", "is_fused"), [(2 * SLOT, True), (0, False), (SLOT // 4, False)])
def test_an_activation_is_not_fused_where_its_result_overlaps_the_convolutions_input(result_offset, is_fused):
    module, feeds = onnx2cann.compile(MODEL)._module, random_feeds(MODEL)
    routine = module.routine
    assert names(routine.calls) == ["aclnnSoftmax", "aclnnConvolution", "aclnnSilu", "aclnnSoftmax"]
    buffers = [call.op.outputs[0].buffer for call in routine.calls[:3]]
    plan = MemoryPlan(dict(zip(buffers, [0, SLOT, result_offset])), 3 * SLOT)
    verify_plan(routine, plan, module.chip)
    machine = Machine(Variant(routine, plan), module.chip)
    assert_close(machine.run(feeds)["y"], oracle(MODEL, feeds)["y"], 1e-5)
    intermediate = machine.view(routine.calls[1].op.out)
    assert np.isnan(intermediate).all() == is_fused  # a fused kernel leaves the arena's poison there


@pytest.mark.parametrize("most_calls", [100, 20_000])
def test_a_recurrent_layer_takes_new_data_in_every_run(most_calls, monkeypatch):
    monkeypatch.setattr(schedule, "_MOST_UNROLLED", most_calls)
    weights = {name: random_array((2, 4 * 160, 160), seed=seed) / 10 for seed, name in enumerate("wr")}
    text = 'g (float[40,1,160] x) => (y, h) { y, h = LSTM<hidden_size = 160, direction = "bidirectional">(x, w, r) }'
    model = parse_model(text, **weights)
    module = onnx2cann.compile(model)._module
    machine = Machine(module.variants[0], module.chip)
    for seed in range(3):
        feeds = {"x": random_array((40, 1, 160), seed=seed)}
        got, want = machine.run(feeds), oracle(model, feeds)
        for name in "yh":
            assert_close(got[name], want[name], 1e-4)
    assert (machine._schedule.unrolled is None) == (most_calls == 100)


@pytest.mark.parametrize(("steps", "is_unrolled"), [(100, True), (400, False)])
def test_a_loop_is_not_unrolled_into_many_copies_of_a_weight(steps, is_unrolled, monkeypatch):
    monkeypatch.setattr(loops, "MAX_UNROLLED_NODES", 0)  # so that it becomes a While
    text = f"""g (float[{steps},80,2,2] x) => (y) {{
        y = Loop<body = b (int64 i, bool go) => (bool again, float[1,80,2,2] row) {{
            again = Identity(go)  index = Unsqueeze(i, axes)  frame = Gather(x, index)
            row = ConvTranspose<pads = [1, 1, 1, 1]>(frame, w) }}>(steps, yes) }}"""
    model = parse_model(text, w=random_array((80, 80, 3, 3)), axes=[0], steps=steps, yes=True)
    module, feeds = onnx2cann.compile(model)._module, random_feeds(model)
    machine = Machine(module.variants[0], module.chip)
    assert_close(machine.run(feeds)["y"], oracle(model, feeds)["y"], 1e-5)
    assert (machine._schedule.unrolled is not None) == is_unrolled
