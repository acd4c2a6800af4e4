PYTHON ?= python3
# Add `torch` to hold the kernels against PyTorch too; without it those tests are skipped.
EXTRAS ?= test

BUILD_INPUTS = pyproject.toml setup.py compiler/run/native/build_jobs.py $(wildcard compiler/run/native/c/*)

.PHONY: demo test bench

demo: .venv-demo/installed
	.venv-demo/bin/onnx2cann demo

test: .venv-test/installed-$(EXTRAS)
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 .venv-test/bin/pytest -q -n auto --dist loadgroup

# Your own models come first. With the reference material beside the checkout, its models are the default.
MODELS ?= $(wildcard ../shared/corpus/yolov8n_640.onnx ../shared/corpus/*.onnx ../shared/trained/*.onnx)

bench: .venv-test/installed-test,torch .venv-test/exports
	.venv-test/bin/python benchmarks/speed.py $(MODELS) .venv-test/exports/*.onnx
	.venv-test/bin/python benchmarks/scaling.py

.venv-test/exports: benchmarks/exports.py | .venv-test/installed-test,torch
	.venv-test/bin/python benchmarks/exports.py $@

.venv-demo/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv-test/installed-%: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-test
	.venv-test/bin/pip install -q -e '.[$*]'
	touch $@
