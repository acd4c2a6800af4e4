"""`runner --probe` on the host library, and the loop from its file to a program that works."""

import json
import platform
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.deploy.expected import simulate_alone
from onnx2cann.compiler.deploy.probes import probes_source
from onnx2cann.compiler.deploy.project import write_project
from onnx2cann.compiler.emit.naming import Naming
from onnx2cann.compiler.run.host.toolkit import host_toolkit
from onnx2cann.lowering.declare.call_key import call_key
from onnx2cann.lowering.ops.indexing import IndexPut, Scatter
from onnx2cann.lowering.ops.unpooling import Put, Unpool
from tests.compiler.emit.projects import BUILDS_CPP, SANITIZE, run_on_host
from tests.support import SOCS, assert_close, oracle, parse_model, random_feeds

pytestmark = BUILDS_CPP


def probed(folder, file, **faults):
    result = run_on_host(folder / "build/runner", "--probe", file, "--loop", "1", **faults)
    assert result.returncode == 0, result.stderr
    return json.loads(Path(file).read_text())


def test_every_distinct_call_of_every_shape_is_tried_once(project, program, tmp_path):
    board = probed(project, tmp_path / "board.json")
    assert (board["format"], board["soc"], board["toolkit"]) == (1, "Ascend910B4", "host")
    calls = {call_key(call.op): call for variant in program._module.variants for call in variant.routine.calls}
    assert [entry["key"] for entry in board["calls"]] == list(calls)
    for entry, call in zip(board["calls"], calls.values()):
        assert (entry["op"], entry["result"], entry["status"], entry["count"]) == (call.name, "ok", 0, 1)
        assert entry["nodes"] == list(call.nodes) and entry["dtypes"] == ["float32"] * len(call.op.inputs)
        assert entry["error"] < 1e-5 and entry["seconds"] is not None


def test_the_probe_goes_on_after_each_kind_of_fault(project, tmp_path, monkeypatch):
    (tmp_path / f"{platform.machine()}-linux").mkdir()
    (tmp_path / f"{platform.machine()}-linux/ascend_toolkit_install.info").write_text("arch=any\nversion=7.0.0\n")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    faults = {"lack": "aclnnConvolution,aclsysGetCANNVersion", "fail": "aclnnRelu,aclnnCatGetWorkspaceSize"}
    board = probed(project, tmp_path / "board.json", wrong="aclnnInplaceAdds", **faults)
    assert board["toolkit"] == "7.0.0"
    assert {(entry["op"], entry["result"], entry["status"]) for entry in board["calls"]} == {
        ("aclnnConvolution", "missing", 0),
        ("aclnnRelu", "failed", 561000),
        ("aclnnInplaceAdds", "wrong", 0),
        ("aclnnCat", "refused", 561000),
        ("aclnnInplaceCopy", "ok", 0),
    }


def test_a_device_that_does_not_start_leaves_no_file(runner):
    result = runner("--probe", "board.json", "--device", "3")
    assert result.returncode == 1 and "aclrtSetDevice(3)" in result.stderr and not Path("board.json").exists()
    assert runner("--probe", "absent/board.json").returncode == 2


def test_a_missing_function_is_named_when_the_model_loads(runner):
    result = runner(lack="aclnnRelu")
    assert result.returncode == 1 and "aclnnRelu for node 'act': this toolkit lacks" in result.stderr


def link(application, folder, program):
    """Builds the runner or the probe of the project in `folder`, from one file of its own and the shared objects."""
    source, *shared = ("calls", "model", "replay", "runner") if program == "runner" else ("probes", "probe", "trial")
    build, toolkit = application / "plain/build", host_toolkit()
    objects = [next(build.rglob(f"{name}.cpp.o")) for name in shared]
    flags = ["-std=c++17", *SANITIZE, f"-I{toolkit}/include", "-Wl,--no-as-needed", f"-Wl,-rpath,{toolkit}/lib64"]
    libraries = [build / "libo2c_runtime.a", toolkit / "lib64/libascendcl.so", "-ldl"]
    (folder / "build").mkdir(exist_ok=True)
    command = ["c++", *flags, f"{source}.cpp", *objects, *libraries, "-o", f"build/{program}"]
    subprocess.run(command, cwd=folder, check=True)


FAULTY = parse_model(
    """g (float[2,3,4] x) => (a, b, c, d) {
        a = Mish(x)  b = Softplus(x)  s = Sigmoid(x)  c = Mul(x, s)  t = Transpose(x)  d = Erf(t)
    }"""
)
FAULTS = {"lack": "aclnnMish", "crash": "aclnnSoftplus", "wrong": "aclnnSilu", "fail_strided": "aclnnErf"}


def test_a_program_that_is_compiled_around_the_boards_faults_runs_there(application, tmp_path):
    feeds = random_feeds(FAULTY)
    np.save(tmp_path / "x.npy", feeds["x"])

    def run(folder):
        link(application, folder, "runner")
        arguments = ["--weights", "weights.bin", "--input", tmp_path / "x.npy", "--output", ".", "--outfmt=NPY"]
        return run_on_host(folder / "build/runner", *arguments, cwd=folder, **FAULTS)

    write_project(onnx2cann.compile(FAULTY)._module, tmp_path / "before", Naming(), {})
    link(application, tmp_path / "before", "probe")
    assert run(tmp_path / "before").returncode == 1
    board = probed(tmp_path / "before", tmp_path / "board.json", **FAULTS)
    assert {(e["op"], e["result"], e["status"], e["strided"]) for e in board["calls"] if e["result"] != "ok"} == {
        ("aclnnMish", "missing", 0, False),
        ("aclnnSoftplus", "crashed", signal.SIGSEGV, False),
        ("aclnnSilu", "wrong", 0, False),
        ("aclnnErf", "refused", 561103, True),
    }

    write_project(onnx2cann.compile(FAULTY, board=tmp_path / "board.json")._module, tmp_path / "after", Naming(), {})
    assert run(tmp_path / "after").returncode == 0
    for index, want in enumerate(oracle(FAULTY, feeds).values()):
        assert_close(np.load(tmp_path / f"after/x_{index}.npy"), want)


def test_a_call_on_the_ai_cpu_is_rebuilt_for_each_run_and_replayed(application, tmp_path):
    model = parse_model("g (float[5] x) => (y) { e = Exp(x)  y = Cast<to=7>(e) }")
    program = onnx2cann.compile(model, "Ascend310P3")
    assert program._module.ai_cpu_calls
    write_project(program._module, tmp_path, Naming(), {})
    link(application, tmp_path, "runner")
    (tmp_path / "set").mkdir()
    samples = np.arange(15, dtype=np.float32).reshape(3, 5) / 2
    for number, x in enumerate(samples):
        np.save(tmp_path / f"set/{number}.npy", x)
    for replay in "01":
        arguments = ["--weights", "weights.bin", "--input", "set", "--output", replay, "--replay", replay]
        result = run_on_host(tmp_path / "build/runner", *arguments, soc="Ascend310P3", cwd=tmp_path)
        assert result.returncode == 0 and result.stdout.endswith("replayed\n") == (replay == "1")
        for number, x in enumerate(samples):
            assert (tmp_path / f"{replay}/{number}_0.bin").read_bytes() == oracle(model, {"x": x})["y"].tobytes()


INDEXED = parse_model(
    """g (float[3,5,4] x, int64[3,2,4] i, int64[6,2] rows, float[6,4] new, float16[1,2,8,8] image, int64[2] picks)
         => (a, b, c, d, e, f, g, h, k) <int64[1] three = {3}> {
        a = GatherElements<axis = 1>(x, i)  b = GatherND(x, rows)  c = ScatterND(x, rows, new)
        d = ScatterElements<axis = 1>(x, i, a)  e = Gather<axis = 2>(x, picks)  f, g = TopK<axis = 1>(x, three)
        pooled, places = MaxPool<kernel_shape = [2,2], strides = [2,2]>(image)
        h = MaxUnpool<kernel_shape = [2,2], strides = [2,2]>(pooled, places)  k = NonZero(x)
    }"""
)


def test_both_sides_make_the_same_valid_indices(application, tmp_path):
    """The host device faults at an index out of range, and so does the simulator."""
    program = onnx2cann.compile(INDEXED)
    write_project(program._module, tmp_path, Naming(), {})
    link(application, tmp_path, "probe")
    result = run_on_host(tmp_path / "build/probe", tmp_path / "board.json", "0", "1")
    entries = json.loads((tmp_path / "board.json").read_text())["calls"]
    assert {entry["result"] for entry in entries} == {"ok"}, result.stdout
    assert {entry["op"] for entry in entries} == {c.name for c in program._module.routine.calls if not c.op.api.on_host}


@pytest.mark.parametrize("soc", SOCS)
def test_no_call_is_left_out_and_no_scatter_writes_a_place_twice(soc):
    module = onnx2cann.compile(INDEXED, soc)._module
    assert probes_source(module)[1] == []
    scatters = [call.op for call in module.routine.calls if isinstance(call.op, Scatter | IndexPut | Put | Unpool)]
    assert scatters
    for op in scatters:
        trial = simulate_alone(op, module.chip)
        indices = [
            f.elements(x.dtype, x.static_size, 0).reshape(x.shape) for x, f in trial.inputs if x.dtype.kind == "i"
        ]
        if isinstance(op, Scatter):
            groups = np.moveaxis(indices[0], op.dim, -1).reshape(-1, op.index.shape[op.dim], 1)
        elif isinstance(op, Unpool):
            groups = indices[0].reshape(2, -1, 1)
        else:
            groups = np.stack(indices, -1).reshape(1, -1, len(indices))
        assert all(len(np.unique(group, axis=0)) == len(group) for group in groups)
