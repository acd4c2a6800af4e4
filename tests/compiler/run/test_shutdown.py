import subprocess
import sys

import pytest

from onnx2cann.compiler.run.native.library import usable_kernels

SCRIPT = """
import gc
from onnx2cann.compiler.run.native import library

assert library._library()
library._library.cache_clear()
gc.collect()
assert "_kernels" in open("/proc/self/maps").read()
"""


@pytest.mark.skipif(sys.platform != "linux" or not usable_kernels(), reason="needs /proc and the compiled kernels")
def test_the_library_that_the_threads_wait_in_is_never_unloaded():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
