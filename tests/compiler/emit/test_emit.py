"""The emitted C++, built by its own CMakeLists.txt under AddressSanitizer and run on the host implementation."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx2cann
from onnx2cann.compiler.emit.write import emit_project
from onnx2cann.compiler.run.host.run import host_environment
from onnx2cann.compiler.run.host.toolkit import host_toolkit
from onnx2cann.models import BUILDERS
from onnx2cann.models.scene import scene_for
from tests.compiler.emit.projects import BUILDS_CPP, MODEL, X
from tests.support import parse_model, random_array, random_feeds

pytestmark = BUILDS_CPP

C_CLIENT = """
#include <stdio.h>
#include "model.h"
int main(void) {
    float x[32] = {1}, y[24], copy[32];
    const void* inputs[] = {x};
    void* outputs[] = {y, copy};
    for (int turn = 0; turn < 2; ++turn) {
        O2cModel* model;
        if (o2c_init() || o2c_create("weights.bin", 0, &model) || o2c_run(model, 0, inputs, outputs)) return 1;
        if (o2c_run(model, 9, inputs, outputs) != -1 || o2c_run(model, 0, NULL, outputs) != -1) return 2;
        if (o2c_destroy(model) || o2c_finalize()) return 3;
    }
    printf("%s %zu %g", o2c_output(1, 0)->name, o2c_output(1, 0)->bytes, copy[0]);
    return 0;
}
"""
FRAME_CLIENT = """
#include <stdio.h>
#include "model.h"
int main(void) {
    const O2cFrame* f = o2c_frame(0, 1);
    if (!f || o2c_frame(0, 0) || o2c_frame(0, 2) || o2c_frame(1, 1)) return 1;
    printf("%s %dx%d in %dx%d, ", f->pixels, f->width, f->height, f->stored_width, f->stored_height);
    printf("scale %g %g, offset %g %g", f->scale_x, f->scale_y, f->offset_x, f->offset_y);
    return 0;
}
"""


def test_the_runner_picks_shapes_loops_and_names_files_as_ais_bench_does(runner, program):
    Path("set").mkdir()
    np.save("set/two.npy", X)
    X[:1].tofile("set/one.bin")
    result = runner("--input", "set", "--output", "out", "--outfmt=NPY", "--loop", "3")
    assert result.returncode == 0 and "two: 3 runs" in result.stdout
    for stem, x in (("one", X[:1]), ("two", X)):
        for index, want in enumerate(program.run({"x": x}).values()):
            np.testing.assert_array_equal(np.load(f"out/{stem}_{index}.npy"), want)


def test_dump_writes_every_result(runner, program):
    assert runner("--output", "out", "--dump", "dump").returncode == 0
    files = sorted(Path("dump").iterdir())
    assert len(files) == len(program.describe()["calls"]) and files[0].name == "0000.0.conv.npy"
    assert np.load(files[2]).min() == 0.5 and np.fromfile("out/pure_infer_data_0.bin", "f4").size == 24


@pytest.mark.parametrize(
    ("fail", "says"),
    [
        ("aclInit", "aclInit"),
        ("aclrtSetDevice", "aclrtSetDevice"),
        ("aclrtCreateContext", "aclrtCreateContext"),
        ("aclrtCreateStream", "aclrtCreateStream"),
        ("aclrtMalloc:2", "aclrtMalloc"),
        ("aclrtMalloc:4", "aclrtMalloc"),
        ("aclrtMemcpy:3", "aclrtMemcpy"),
        ("aclCreateTensor:2", "aclnnConvolution for node 'conv'"),
        ("aclCreateTensorList", "aclnnCat for node"),
        ("aclCreateScalar", "aclnnInplaceAdds for node"),
        ("aclnnReluGetWorkspaceSize:2", "aclnnRelu for node 'act'"),
        ("aclnnRelu", "aclnnRelu for node 'act' failed with status 561000"),
        ("aclnnInplaceCopy", "aclnnInplaceCopy"),
        ("aclrtSynchronizeStream", "aclnnConvolution for node 'conv'"),
        ("aclrtFree:1", "aclrtFree"),
    ],
)
def test_a_failure_is_named_and_everything_is_released(runner, fail, says):
    result = runner("--input", "x.npy", fail=fail)
    assert result.returncode == 1 and says in result.stderr and "injected failure" in result.stderr


def test_executors_that_cannot_be_repeated_are_rebuilt(runner, program):
    result = runner("--input", "x.npy", "--output", ".", "--loop", "2", fail="aclSetAclOpExecutorRepeatable")
    assert result.returncode == 0 and Path("x_0.bin").read_bytes() == program.run({"x": X})["y"].tobytes()


def test_compare_judges_the_runners_outputs_and_its_dump(runner):
    assert runner("--input", "x.npy", "--output", "out", "--dump", "dump").returncode == 0
    options = {"inputs": "x.npy", "dynamic_batch_size": [1, 2]}
    assert onnx2cann.compare(MODEL, against="out", **options).passed
    for damaged in sorted(Path("dump").iterdir())[1:4]:  # as if the Relu had gone wrong on the board
        np.save(damaged, np.load(damaged) + 1)
    report = onnx2cann.compare(MODEL, against="dump", **options).to_dict()
    assert (report["passed"], report["first_wrong_layer"]) == (False, "act")


def test_another_chip_gets_a_warning(project):
    result = subprocess.run(project / "build/runner", env=host_environment("Ascend310P3"), capture_output=True)
    assert b"compiled for Ascend910B4; emit it again with --soc Ascend310P3" in result.stderr


def test_bad_files_are_explained(runner):
    np.save("wide.npy", X.astype(float))
    result = runner("--input", "wide.npy")
    assert result.returncode == 2 and "float32(1, 2, 4, 4)" in result.stderr and "(2, 2, 4, 4)" in result.stderr
    assert "another model" in runner("--weights", "x.npy").stderr


def test_a_flipped_bit_and_two_samples_of_one_name_are_refused(runner, project):
    weights = bytearray((project / "weights.bin").read_bytes())
    weights[3] ^= 1
    Path("flipped.bin").write_bytes(weights)
    assert "checksum does not match" in runner("--weights", "flipped.bin").stderr
    Path("twins").mkdir()
    np.save("twins/a.npy", X)
    X.tofile("twins/a.bin")
    assert "the same output files" in runner("--input", "twins").stderr


def test_an_application_learns_its_frames_and_how_to_map_boxes_back(tmp_path):
    model = parse_model("g (float[1] gain, float[1,3,16,16] x) => (y) { y = Mul(x, gain) }")
    camera = {"pixels": "nv12", "frame": (64, 36), "frame_stride": (80, 48), "preset": "ultralytics"}
    emit_project(onnx2cann.compile(model, **camera)._module, tmp_path)
    (tmp_path / "client.c").write_text(FRAME_CLIENT)
    for command in (
        ["cmake", "-B", "build", f"-DASCEND_HOME_PATH={host_toolkit()}", "-DCMAKE_BUILD_TYPE=Debug"],
        ["cmake", "--build", "build", "--target", "model"],
        ["cc", "-std=c99", "-Wall", "-Werror", "client.c", "-Lbuild", "-lmodel", "-Wl,-rpath,build", "-o", "client"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    result = subprocess.run("./client", cwd=tmp_path, env=host_environment("Ascend910B4"), capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"nv12 64x36 in 80x48, scale 0.25 0.25, offset 0 3")


def test_the_library_is_usable_from_c(project):
    (project / "client.c").write_text(C_CLIENT)
    link = ["-Lbuild", "-lmodel", f"-Wl,-rpath,{project}/build", "-fsanitize=address,undefined"]
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "client.c", *link, "-o", "client"], cwd=project, check=True)
    result = subprocess.run("./client", cwd=project, env=host_environment("Ascend910B4"), capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"y 192 1")


@pytest.mark.parametrize(("name", "soc"), [("yolo", "Ascend910B4"), ("unet", "Ascend310P3"), ("segnet", "Ascend910B4")])
def test_the_host_device_equals_the_simulator_bit_for_bit(name, soc):
    model = BUILDERS[name](64)
    program, feeds = onnx2cann.compile(model, soc=soc), scene_for(model)
    [host], [simulated] = program.run(feeds, "host").values(), program.run(feeds).values()
    assert host.tobytes() == simulated.tobytes()


def test_the_host_device_takes_the_simulators_kernels_though_its_weights_are_not_constants():
    text = """g (float[1,8,20,20] x) => (y) {
        a = Conv<group = 8, pads = [1, 1, 1, 1]>(x, depthwise)
        y = Conv<dilations = [6, 6], pads = [6, 6, 6, 6]>(a, dilated) }"""
    model = parse_model(text, depthwise=random_array((8, 1, 3, 3)), dilated=random_array((8, 8, 3, 3)))
    program, feeds = onnx2cann.compile(model), {"x": random_array((1, 8, 20, 20))}
    assert program.run(feeds, "host")["y"].tobytes() == program.run(feeds)["y"].tobytes()


def test_scalars_empty_tensors_and_every_kind_of_argument_cross_into_cpp():
    model = parse_model("""
        g (float s, float[0,3] e, bfloat16[2,3] h, int64[4] n) => (a, b, c, d, f)
        <float low = {-inf}, float high = {0.1}> {
            a = Clip(s, low, high)  b = Relu(e)  c = Gelu<approximate = "tanh">(h)  d = Cast<to = 9>(n)  f = Elu(s)
        }""")
    program, feeds = onnx2cann.compile(model), random_feeds(model)
    for host, simulated in zip(program.run(feeds, "host").values(), program.run(feeds).values(), strict=True):
        assert (host.dtype, host.shape, host.tobytes()) == (simulated.dtype, simulated.shape, simulated.tobytes())


@pytest.mark.parametrize("device", ["sim", "host"])
@pytest.mark.parametrize("then", ["Identity", "NonZero"])  # the second waits for the device in mid-run
def test_a_kernel_fault_names_its_node(device, then):
    model = parse_model(
        f"g (float[1,1,2] x, int64[1,1,2] i) => (y) {{ [up] u = MaxUnpool<kernel_shape = [2]>(x, i)  y = {then}(u) }}"
    )
    with pytest.raises(onnx2cann.Error, match=r"node 'up' .*index 99 is out of range"):
        onnx2cann.compile(model).run({"x": [[[1, 2]]], "i": [[[0, 99]]]}, device)


def test_npu_says_that_there_is_no_toolkit(program, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    with pytest.raises(onnx2cann.Error, match="no CANN toolkit here"):
        program.run({"x": X}, "npu")


def test_emit_replaces_only_its_own_files(cli):
    onnx.save(MODEL, "m.onnx")
    assert cli("emit", "m.onnx", "--input-shape", "1,2,4,4", "-o", "out").status == 0
    assert cli("emit", "m.onnx", "--input-shape", "2,2,4,4", "-o", "out").status == 0
    Path("out/runner.cpp").write_text("mine")
    result = cli("emit", "m.onnx", "--input-shape", "2,2,4,4", "-o", "out")
    assert result.status == 2 and "runner.cpp" in result.err and Path("out/runner.cpp").read_text() == "mine"
