"""Ctrl-C, a full disk and a closed pipe leave no traceback and no half-written file."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx2cann.models import unet

WRITERS = [
    "compile m.onnx -o out/m.cann",
    "emit m.onnx -o out",
    "inspect m.onnx -o out/m.html",
    "run m.onnx --input x.npy -o out",
    "compare m.onnx --report out/r.html",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(unet(32, 4), "m.onnx")
    np.save("x.npy", np.ones((1, 3, 32, 32), np.float32))


def launch(command, prelude="", **options):
    program = f"{prelude}\nfrom onnx2cann.compiler.cli import main\nmain()"
    options = {"stdout": subprocess.DEVNULL} | options
    return subprocess.run([sys.executable, "-B", "-c", program, *command.split()], stderr=subprocess.PIPE, **options)


def leftovers():
    return [path for path in Path("out").rglob("*") if path.is_file()]


@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk(command):
    result = launch(command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)))
    assert result.returncode == 2 and b"cannot write out" in result.stderr and b"Traceback" not in result.stderr
    assert b"None" not in result.stderr and not leftovers()


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
@pytest.mark.parametrize("command", WRITERS[:2])
def test_a_signal_while_a_file_is_written(command, name, status):
    prelude = (
        "import pathlib, signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it\n"
    )
    prelude += f"pathlib.Path.replace = lambda *_: signal.raise_signal(signal.{name})"
    result = launch(command, prelude)
    assert result.returncode == status and b"Traceback" not in result.stderr and not leftovers()


@pytest.mark.parametrize("command", ["inspect m.onnx", "check m.onnx", "--help"])
def test_a_closed_pipe(command):
    reader, writer = os.pipe()
    os.close(reader)
    result = launch(command, stdout=writer)
    os.close(writer)
    assert result.returncode and not result.stderr


def test_a_full_standard_output():
    with open("/dev/full", "wb") as full:
        result = launch("inspect m.onnx", stdout=full)
    assert result.returncode == 2 and result.stderr.startswith(b"error: standard output: No space")
