"""Whose fault it is, said once."""

import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.compiler.cli.atc_flags import ANSWERS
from onnx2cann.compiler.run.simulate.schedule import Schedule
from onnx2cann.lowering.build import registry
from onnx2cann.plugin import lowers
from tests.support import assert_matches_onnxruntime, parse_model, random_array

RELU = parse_model("g (float[N,3,4,W] x) => (y) { y = Relu(x) }")


@pytest.fixture
def own_rules(monkeypatch):
    onnx2cann.compile(RELU, input_shapes={"x": (1, 3, 4, 4)})
    monkeypatch.setattr(registry, "_RULES", dict(registry._RULES))
    yield
    registry.traits_of.cache_clear()


def custom_model(body):
    header = '<ir_version: 10, opset_import: ["" : 21, "own" : 1]>'
    return onnx.parser.parse_model(f"{header} g (float[4,2] x) => (y) {{ {body} }}")


def test_one_cause_is_reported_once(cli):
    nodes = [f"t{i} = own.Kind{i % 8}<n={i}>(x)" for i in range(200)]
    onnx.save(custom_model(f"{'  '.join(nodes)}  y = Sum({', '.join(f't{i}' for i in range(200))})"), "m.onnx")
    for text in (cli("check", "m.onnx").out, cli("compile", "m.onnx").err):
        assert "the same blocks 24 more" in text and "3 more causes" in text and text.count("\n") < 30
    assert cli("check", "m.onnx", "--format", "json").out.count('"node"') == 200


def test_a_plugins_slip_is_the_plugins(own_rules, monkeypatch):
    @lowers("own::Slip")
    def slip(b, x):
        return b.lowre("Neg", x)

    with pytest.raises(onnx2cann.Error, match=r"plugin's rule .*slip .* 'n'.*lowre.*test_messages.py, line") as caught:
        onnx2cann.compile(custom_model('["n"] y = own.Slip(x)'))
    assert "export" not in str(caught.value)
    monkeypatch.setenv("ONNX2CANN_TRACEBACK", "1")
    with pytest.raises(AttributeError):
        onnx2cann.compile(custom_model("y = own.Slip(x)"))


def test_a_plugin_gets_every_attribute_and_every_part(own_rules):
    @lowers("own::Last")
    def last(b, x, **attributes):
        return b.lower("Split", x, **attributes)[-1]

    x = random_array((4, 2))
    [y] = onnx2cann.compile(custom_model("y = own.Last<num_outputs=4>(x)")).run({"x": x}).values()
    np.testing.assert_array_equal(y, x[3:])


def test_our_own_fault_is_called_ours(cli, monkeypatch):
    onnx.save(parse_model("g (float[2,3] x) => (y) { y = Softmax(x) }"), "m.onnx")
    monkeypatch.setattr("onnx2cann.compiler.pipeline.plan_memory", None)
    result = cli("compile", "m.onnx")
    assert result.status == 3 and "a fault in onnx2cann" in result.err and "ONNX2CANN_TRACEBACK" in result.err
    monkeypatch.setattr("onnx2cann.lowering.rules.softmax.checked_axis", None)
    assert "a fault in onnx2cann's rule for Softmax" in cli("compile", "m.onnx").err


def test_atcs_flags_are_taken_or_answered(cli):
    onnx.save(RELU, "m.onnx")
    pasted = ["--model=m.onnx", "--framework", "5", "--input_shape=x:1,3,4,4", "--soc_version=Ascend310P3"]
    result = cli("compile", *pasted, "--output=y.om")
    assert result.status == 0 and "only ATC writes a .om" in result.err
    result = cli("compile", *pasted, "--log=error", "--buffer_optimize", "off_optimize")
    assert result.status == 2 and ANSWERS["log"] in result.err and ANSWERS["buffer_optimize"] in result.err
    assert "first-generation" in cli("check", "m.onnx", "--soc", "Ascend310").err


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ({"dynamic_dims": [(1, 5), (2, 7)]}, [(1, 3, 4, 5), (2, 3, 4, 7)]),
        ({"dynamic_dims": [(5,), (7,)], "input_shapes": {"x": (2, 3, 4, -1)}}, [(2, 3, 4, 5), (2, 3, 4, 7)]),
        ({"dynamic_image_size": [(4, 5), (4, 9)]}, [(1, 3, 4, 5), (1, 3, 4, 9)]),
    ],
)
def test_gears(options, shapes):
    for shape in shapes:
        assert_matches_onnxruntime(RELU, {"x": random_array(shape)}, **options)


@pytest.mark.parametrize("options", [{"dynamic_dims": [(1, 2, 3)]}, {"dynamic_image_size": [(8, 5)]}])
def test_gears_that_do_not_fit(options):
    with pytest.raises(onnx2cann.Error, match=r"free dimensions|has 4 on axis 2"):
        onnx2cann.compile(RELU, **options)


def test_onnxruntime_gets_a_repaired_copy_and_stays_quiet(capfd):
    model = parse_model(
        """g (float[1,1,2,2] x) => (y) <int64[1] t> {
            ["n"] t = ConvTranspose<auto_pad="VALID", pads=[0,0,0,0], strides=[2,2]>(x, w)  ["n"] y = Abs(t) }""",
        12,
        w=np.ones((1, 1, 2, 2), np.float32),
    )
    report = onnx2cann.compare(model).to_dict()
    assert report["status"] == "pass" and any("copy without the pads" in note for note in report["notes"])
    gather = parse_model("g (float[2] x, int64[1] i) => (y) { y = Gather(x, i) }")
    with pytest.raises(onnx2cann.Error, match="onnxruntime cannot run"):
        onnx2cann.compare(gather, {"x": [1, 2], "i": [5]})
    assert capfd.readouterr() == ("", "")


def test_mxnets_habits_get_their_repair():
    ones = np.ones(3, np.float32)
    norm = parse_model("g (float[1,3,4,4] x) => (y) { y = BatchNormalization<spatial=0>(x, c, c, c, c) }", 8, c=ones)
    with pytest.raises(onnx2cann.Error, match="set the attribute 'spatial' to 1"):
        onnx2cann.compile(norm)
    with pytest.raises(onnx2cann.Error, match=r"reshape the slope to \[3, 1, 1\]"):
        onnx2cann.compile(parse_model("g (float[1,3,4,4] x) => (y) { y = PRelu(x, c) }", c=ones))


def test_rewriting_a_file_never_changes_a_program_in_silence(cli, monkeypatch):
    monkeypatch.setattr("onnx2cann.passes.read.weights._MAP_FROM_BYTES", 1024)
    model = parse_model("g (float[1024] x) => (y) { y = Mul(x, w) }", w=(w := random_array(1024)))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    mapped = onnx2cann.compile("m.onnx")
    mapped.save("m.cann")
    loaded = onnx2cann.load("m.cann")
    for name in ("m.cann", "m.data"):
        Path(name).write_bytes(b"other")
    np.testing.assert_array_equal(loaded.run({"x": w})["y"], w * w)
    with pytest.raises(onnx2cann.Error, match=r"m\.data was rewritten"):
        mapped.run({"x": w})


def test_all_shapes_share_one_arena():
    model = parse_model("g (float[N,100000] x) => (y) { a = Exp(x)  y = ReduceSum(a) }")
    program = onnx2cann.compile(model, dynamic_batch_size=range(1, 21))
    tracemalloc.start()
    for batch in range(1, 21):
        assert program.run({"x": np.zeros((batch, 100_000), np.float32)})["y"].item() == batch * 100_000
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.5 * program.describe()["arena_bytes"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_during_another_threads_first_run(monkeypatch):
    program, feeds = onnx2cann.compile(RELU, input_shapes={"x": (1, 3, 4, 4)}), {"x": random_array((1, 3, 4, 4))}
    inside, go_on, kernel = threading.Event(), threading.Event(), Schedule.kernel
    parent = os.getpid()

    def slow_kernel(self, call):
        if os.getpid() == parent:
            inside.set()
            go_on.wait()
        return kernel(self, call)

    monkeypatch.setattr(Schedule, "kernel", slow_kernel)
    thread = threading.Thread(target=program.run, args=[feeds])
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(int(program.run(feeds)["y"].min() != 0))
    go_on.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_chinese_name_where_files_can_only_have_ascii_ones(cli):
    model = parse_model("g (float[2] x) => (y) { y = Neg(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = "\u8f93\u51fa"
    onnx.save(model, "m.onnx")
    np.save("x.npy", np.ones(2))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ascii_only["PYTHONPATH"] = str(Path(onnx2cann.__file__).parents[1])
    command = [sys.executable, "-m", "onnx2cann", "run", "m.onnx", "--input", "x.npy", "-o", "out"]
    subprocess.run(command, env=ascii_only, check=True, capture_output=True)
    assert np.load("out/tensor.npy").tolist() == [-1, -1]


@pytest.mark.parametrize("signals", [[signal.SIGINT, signal.SIGINT], [signal.SIGKILL]], ids=["Ctrl-C twice", "killed"])
def test_workers_end_with_their_command(cli, signals):
    onnx.save(parse_model("g (float[2] x) => (y) { y = Neg(x) }"), "m.onnx")
    Path("set").mkdir()
    np.save("set/a.npy", np.arange(2))
    for name in "bc":
        os.mkfifo(f"set/{name}.npy")  # a worker waits on it for ever
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a shell may ignore it
    program = f"{prelude}; from onnx2cann.compiler.cli import main; main()"
    command = [sys.executable, "-c", program, "compare", "m.onnx", "--input", "set", "--jobs", "2"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    while len(children.read_text().split()) < 2 and process.poll() is None:
        time.sleep(0.05)
    for number in signals:
        with suppress(ProcessLookupError):
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        time.sleep(0.05)
    _, errors = process.communicate(timeout=60)  # which lasts while any worker holds the pipe
    assert process.returncode != 0 and (signals == [signal.SIGKILL] or b"Traceback" not in errors)
