"""The compiled kernels under AddressSanitizer and UndefinedBehaviorSanitizer.

The test builds them again, and runs this file as a script, which puts that build through the tests of test_native.py.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-DEXACT_SCRATCH"]
EXAMPLES = 20


def sanitizer_runtime():
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    path = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if not Path(path).is_absolute():
        pytest.skip("needs gcc's libasan")
    return path


def test_the_kernels_stay_in_bounds_and_do_nothing_undefined(tmp_path):
    runtime, library = sanitizer_runtime(), tmp_path / "kernels.so"
    [extension] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["ext-modules"]
    flags = [*extension["extra-compile-args"], "-O0", "-g1", *SANITIZE]  # optimising would take minutes
    subprocess.run(
        ["gcc", "-shared", "-fPIC", *flags, *extension["sources"], "-lm", "-o", library], cwd=ROOT, check=True
    )
    environment = os.environ | {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, "-P", __file__, library], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def run_kernel_tests(path):
    from hypothesis import settings

    import tests.conftest  # noqa: F401 (it loads the seeded profile)
    from onnx2cann.compiler.run.native import library

    sanitized = library.ffi.dlopen(path, library.ffi.RTLD_NOW | library.ffi.RTLD_NODELETE)  # its threads outlive Python
    library._library = lambda: sanitized
    settings.register_profile("sanitized", settings.default, max_examples=EXAMPLES)
    settings.load_profile("sanitized")
    from tests.compiler.run import test_native

    assert library.usable_kernels()[0].run_launches == sanitized.run_launches
    test_native.GUARD_BYTES = 0
    test_native.test_convolution()
    test_native.test_depthwise_convolution()
    test_native.test_average_pool()
    test_native.test_padding()
    test_native.test_grid_sample()
    test_native.test_wide_dilations()
    test_native.test_transposed_inputs()
    test_native.test_winograd()
    test_native.test_infinities_and_nan_go_only_where_a_direct_convolution_puts_them()
    test_native.test_matmul()
    test_native.test_products_with_a_bias_for_each_column_or_row()
    test_native.test_small_maps_and_dilations_wider_than_them()
    test_native.test_pools_with_indices_and_unpooling()
    test_native.test_rows_and_scalars()
    test_native.test_integers_are_moved_and_cast()
    test_native.test_max_pool()
    test_native.test_resample()
    test_native.test_streams()


if __name__ == "__main__":
    run_kernel_tests(sys.argv[1])
