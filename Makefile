PYTHON ?= python3
# Add `torch` to hold the kernels against PyTorch too; without it those tests are skipped.
EXTRAS ?= test

BUILD_INPUTS = pyproject.toml setup.py compiler/run/native/build_jobs.py $(wildcard compiler/run/native/c/*)

.PHONY: demo test bench

demo: .venv-demo/installed
	.venv-demo/bin/onnx2cann demo

test: .venv-test/installed-$(EXTRAS)
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 .venv-test/bin/pytest -q -n auto --dist loadgroup

bench: .venv-demo/installed
	.venv-demo/bin/python benchmarks/speed.py $(MODELS)
	.venv-demo/bin/python benchmarks/scaling.py

.venv-demo/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv-test/installed-%: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-test
	.venv-test/bin/pip install -q -e '.[$*]'
	touch $@
