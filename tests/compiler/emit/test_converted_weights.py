"""On the 310P the emitted C++ converts each convolution's weight once. It runs here under AddressSanitizer."""

import shutil
import subprocess

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.emit.write import emit_project
from onnx2cann.compiler.run.host.run import host_environment
from onnx2cann.compiler.run.host.toolkit import host_toolkit
from tests.support import SOCS, assert_close, node_model, oracle, parse_model, random_array

pytestmark = pytest.mark.xdist_group("converted weights")

SOC = "Ascend310P3"
# The last convolution has a run-time size, so each run builds its executor anew.
MODEL = parse_model(
    """g (float[N,4,6,6] x, int64[1] count) => (y) <int64[1] zero = {0}> {
        a = Conv<pads = [1,1,1,1]>(x, v)  b = Conv<group = 2>(a, w)  c = Slice(b, zero, count, zero)  y = Conv(c, u)
    }""",
    v=random_array((18, 4, 3, 3), seed=1),
    w=random_array((6, 9, 2, 3), seed=2),
    u=random_array((3, 6, 1, 1), seed=3),
)
FEEDS = {"x": random_array((2, 4, 6, 6)), "count": np.array([1])}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if not (shutil.which("c++") and shutil.which("cmake")):
        pytest.skip("needs a C++ compiler and CMake")
    folder = tmp_path_factory.mktemp("project")
    emit_project(onnx2cann.compile(MODEL, SOC, "fp16", dynamic_batch_size=[1, 2])._module, folder)
    flags = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS=-Werror -fsanitize=address"]
    subprocess.run(["cmake", "-B", "build", f"-DASCEND_HOME_PATH={host_toolkit()}", *flags], cwd=folder, check=True)
    subprocess.run(["cmake", "--build", "build"], cwd=folder, check=True)
    for name, array in FEEDS.items():
        np.save(folder / f"{name}.npy", array)

    def warnings(soc=SOC, fail="", lack=""):
        command = ["build/runner", "--input", "x.npy,count.npy", "--output", "out", "--outfmt=NPY", "--loop", "2"]
        environment = {**host_environment(soc), "ONNX2CANN_HOST_FAIL": fail, "ONNX2CANN_HOST_LACK": lack}
        shutil.rmtree(folder / "out", ignore_errors=True)
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert_close(np.load(folder / "out/x_0.npy"), oracle(MODEL, FEEDS)["y"], 3e-3)
        return result.stderr

    return warnings


def test_three_weights_take_three_conversions_for_all_shapes_and_runs(run):
    assert run(fail="aclnnTransConvolutionWeight:4") == ""
    assert "converted in every run" in run(fail="aclnnTransConvolutionWeight:3")


@pytest.mark.parametrize(
    "fail", ["aclnnCalculateConvolutionWeightSize", "aclnnTransConvolutionWeightGetWorkspaceSize", "aclrtMalloc:5"]
)
def test_a_failed_conversion_costs_only_a_warning(run, fail):
    assert run(fail=fail).count("converted in every run") == 1


def test_a_toolkit_without_the_function_costs_only_a_warning(run):
    assert "lacks aclnnTransConvolutionWeight" in run(lack="aclnnTransConvolutionWeight")


def test_another_chip_takes_the_plain_weights(run):
    assert "this chip converts no weight" in run(soc="Ascend910B4")


def conversions(tmp_path, op="Conv", shape=(1, 4, 6, 6), soc=SOC, precision="fp16", constants=(1,)):
    """Returns the layout conversions in a run, and whether the project converts the weight at start-up."""
    model, _ = node_model(op, [random_array(shape), random_array((4, 4, *[3] * (len(shape) - 2)))], constants)
    program = onnx2cann.compile(model, soc, precision)
    is_converted = "converted_weight.h" in emit_project(program._module, tmp_path)
    assert is_converted == ("ConvertOnce{" in (tmp_path / "calls.cpp").read_text())
    return sum(call["l0"].count("TransData") for call in program.describe()["calls"]), is_converted


def test_the_estimate_drops_the_conversion_that_the_project_makes_once(tmp_path):
    assert conversions(tmp_path) == (2, True)


@pytest.mark.parametrize(
    "change",
    [
        {"op": "ConvTranspose"},
        {"shape": (1, 4, 6)},
        {"shape": (1, 4, 6, 6, 6)},
        {"precision": "origin"},
        {"constants": ()},
    ],
)
def test_other_forms_convert_in_every_run(tmp_path, change):
    assert conversions(tmp_path, **change) == (3, False)


@pytest.mark.parametrize("soc", [soc for soc in SOCS if "310P" not in soc])
def test_other_chips_convert_nothing_at_start_up(tmp_path, soc):
    assert not conversions(tmp_path, soc=soc)[1]
