import os
import subprocess
import sys


def test_a_process_whose_kernels_used_threads_exits_cleanly():
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    result = subprocess.run([sys.executable, "-m", "onnx2cann", "demo", "unet"], env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr
