"""One build under AddressSanitizer: an application, with two emitted projects as its subdirectories."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import onnx2cann
from onnx2cann.compiler.deploy.project import write_project
from onnx2cann.compiler.emit.naming import Naming
from onnx2cann.compiler.run.host.toolkit import host_toolkit
from tests.compiler.emit.projects import CAMERA, MODEL, SANITIZE, X, detector, run_on_host

CMAKE = """
cmake_minimum_required(VERSION 3.14)
project(application LANGUAGES CXX)
add_subdirectory(plain ${CMAKE_SOURCE_DIR}/plain/build)
add_subdirectory(finder ${CMAKE_SOURCE_DIR}/finder/build)
add_executable(application application.cpp)
target_include_directories(application PRIVATE ${ASCEND_HOME_PATH}/include)
target_link_libraries(application PRIVATE model finder ascendcl)
"""


@pytest.fixture(scope="session")
def program():
    return onnx2cann.compile(MODEL, dynamic_batch_size=[1, 2])


@pytest.fixture(scope="session")
def finder():
    return onnx2cann.compile(detector(), **CAMERA)


@pytest.fixture(scope="session")
def application(program, finder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("application")
    write_project(program._module, folder / "plain", Naming(), {})
    metadata = {entry.key: entry.value for entry in detector().metadata_props}
    write_project(finder._module, folder / "finder", Naming("finder"), metadata)
    shutil.copy(Path(__file__).with_name("application.cpp"), folder)
    (folder / "CMakeLists.txt").write_text(CMAKE)
    flags = ["-DCMAKE_BUILD_TYPE=Unoptimised", f"-DCMAKE_CXX_FLAGS=-Werror -g1 {' '.join(SANITIZE)}"]
    subprocess.run(["cmake", "-B", "build", f"-DASCEND_HOME_PATH={host_toolkit()}", *flags], cwd=folder, check=True)
    for target in ("application", "runner", "finder_detect"):
        subprocess.run(["cmake", "--build", "build", "-j", "2", "--target", target], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def project(application):
    return application / "plain"


@pytest.fixture
def runner(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    return lambda *arguments, **faults: run_on_host(project / "build/runner", *arguments, **faults)
