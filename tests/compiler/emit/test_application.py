"""The emitted project inside an application: two models, device memory, replay, Python, and what the project holds."""

import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.compiler.run.host.toolkit import host_toolkit
from tests.compiler.emit.projects import BUILDS_CPP, FRAME, MODEL, X, run_on_host
from tests.test_public_surface import FORMAT_1

pytestmark = BUILDS_CPP

PYTHON_CLIENT = """
import os, sys
os.environ.pop("LD_PRELOAD")
sys.path += sys.argv[1:]
import numpy as np, finder, model
assert "onnx2cann" not in sys.modules
first, second = model.Model(), finder.Model()
x = np.asfortranarray(np.load("x.npy"))
np.savez("out.npz", **first.run({"x": x}), **second.run({"image": np.load("frame.npy")}))
print(second.frame().pixels, second.frame().offset_y, first.frame(), first.inputs[1][0].shape)
first.close()
for inputs in ({"x": x.astype(float)}, {"x": x}):
    try:
        first.run(inputs)
    except (ValueError, RuntimeError) as problem:
        print(type(problem).__name__)
"""


def test_two_models_share_a_process_and_run_on_its_stream_and_memory(application, program, finder, tmp_path):
    X.tofile(tmp_path / "x.bin")
    FRAME.tofile(tmp_path / "frame.bin")
    weights = [application / name / "weights.bin" for name in ("plain", "finder")]
    result = run_on_host(application / "build/application", *weights, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "y.bin").read_bytes() == program.run({"x": X})["y"].tobytes()
    assert (tmp_path / "boxes.bin").read_bytes() == finder.run({"image": FRAME})["boxes"].tobytes()


def test_a_library_exports_only_its_interface_and_links_to_no_operator(application):
    symbols = subprocess.check_output(["nm", "-DC", application / "finder/build/libfinder.so"], text=True)
    assert " T finder_run_async" in symbols
    assert not re.search("o2c|FinderModel|aclnn|aclmdlRI", symbols.replace("O2c", ""))


def test_the_python_modules_need_only_numpy(application, program, finder, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "frame.npy", FRAME)
    libraries = [subprocess.getoutput(f"c++ -print-file-name={name}") for name in ("libasan.so", "libstdc++.so")]
    monkeypatch.setenv("LD_PRELOAD", " ".join(libraries))
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    folders = [application / "plain", application / "finder"]
    result = run_on_host(sys.executable, "-B", "-c", PYTHON_CLIENT, *folders, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "b'bgr' 18.0 None (2, 2, 4, 4)\nValueError\nRuntimeError\n")
    got = np.load(tmp_path / "out.npz")
    for name, want in (program.run({"x": X}) | finder.run({"image": FRAME})).items():
        np.testing.assert_array_equal(got[name], want, strict=True)


@pytest.mark.parametrize(
    ("faults", "replays"),
    [
        ({"fail": "aclnnConvolution:3"}, True),  # one plain launch and one captured, so there is no third
        ({"lack": "aclmdlRICaptureBegin"}, False),
        ({"fail": "aclmdlRICaptureBegin"}, False),
        ({"fail": "aclnnRelu:2"}, False),  # in the middle of the capture
        ({"fail": "aclmdlRIExecuteAsync:2"}, False),
        ({"fail": "aclrtSynchronizeStream:3"}, False),  # as if only the replay had a fault
    ],
)
def test_a_static_model_is_replayed_or_else_launched_plainly(runner, program, faults, replays):
    Path("set").mkdir()
    for number in range(4):
        np.save(f"set/{number}.npy", X + number)
    result = runner("--input", "set", "--output", ".", **faults)
    assert result.returncode == 0 and result.stdout.endswith("replayed\n") == replays
    for number in range(4):
        assert Path(f"{number}_0.bin").read_bytes() == program.run({"x": X + number})["y"].tobytes()


def test_the_checksum_is_zlibs_over_all_the_weights(project):
    weights = (project / "weights.bin").read_bytes()[:-64]
    assert f"{zlib.crc32(weights):#010x}" in (project / "calls.cpp").read_text()


def test_the_project_compiles_with_a_toolkit_that_lacks_a_header_and_a_declaration(project, tmp_path):
    include = shutil.copytree(host_toolkit() / "include", tmp_path / "include")
    (include / "aclnnop/aclnn_relu.h").unlink()
    (include / "aclnnop/aclnn_convolution.h").write_text("")
    subprocess.run(["c++", "-std=c++17", "-fsyntax-only", f"-I{include}", project / "calls.cpp"], check=True)


def test_a_project_holds_only_the_features_that_its_model_uses(cli):
    def features():
        return {path.stem for path in Path("out").iterdir()} & {"host_steps", "rotated", "sizes", "replay", "detect"}

    onnx.save(MODEL, "m.onnx")
    assert cli("emit", FORMAT_1, "-o", "out").status == 0 and features() == {"host_steps", "sizes"}
    assert cli("emit", "m.onnx", "--input-shape", "1,2,4,4", "-o", "out").status == 0 and features() == {"replay"}
    result = cli("emit", "m.onnx", "--input-shape", "1,2,4,4", "--soc", "Ascend310B4", "--name", "net", "-o", "out")
    assert result.status == 0 and not features()
    assert "int net_run(NetModel* model" in Path("out/net.h").read_text() and not Path("out/model.h").exists()


def test_a_program_of_the_release_runs_as_cpp():
    program = onnx2cann.load(FORMAT_1)
    feeds = {"x": np.arange(-5, 7, dtype=np.float32).reshape(4, 3)}
    np.testing.assert_equal(program.run(feeds, "host"), program.run(feeds))


@pytest.mark.parametrize("name", ["", "3d", "a-b", "a;b", "Net", "calls", "math", "m", "install", "numpy", "class"])
def test_a_name_that_would_break_the_build_is_refused(cli, name):
    result = cli("emit", FORMAT_1, "--name", name, "-o", "out")
    assert result.status == 2 and "--name" in result.err and not Path("out").exists()


def test_the_host_library_says_how_to_link_against_it():
    command = f'eval "$({sys.executable} -m onnx2cann.compiler.run.host Ascend310P3)"; echo $ASCEND_HOME_PATH'
    assert subprocess.check_output(command, shell=True, text=True).strip() == str(host_toolkit())
