PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
OLDER ?= .venv/older

.PHONY: demo test test-older benchmark

demo: .venv/installed
	$(BIN)/runner cases/matmul/*.yaml

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	RUNNER_TEST_TORCH_NPU=$(CURDIR)/.venv/torch-npu $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadfile

# The versions that Ascend users run. TESTS may name some of the tests.
test-older: $(OLDER)/installed
	RUNNER_TEST_TORCH_NPU=$(abspath $(OLDER))/torch-npu $(OLDER)/bin/pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadfile $(TESTS)

benchmark: .venv/installed-for-tests
	$(BIN)/python benchmarks/speed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable '.[fast]'
	touch $@

# The tests run torch_npu on a pretend CANN. It stays off the import path, where it would break `import torch` without CANN.
.venv/installed-for-tests: .venv/installed
	$(INSTALL) --editable '.[fast,cluster,test]'
	$(INSTALL) --no-deps --upgrade --target .venv/torch-npu torch-npu
	$(INSTALL) --no-deps mmasim
	touch $@

# PyPI has only CUDA builds of older torch for x86-64, so this one comes from conda-forge.
$(OLDER)/installed: pyproject.toml
	test -x $(OLDER)/bin/pip || micromamba create --yes --quiet --prefix $(abspath $(OLDER)) --channel conda-forge python=3.10 'pytorch=2.7.1=cpu*' numpy=1.26 pip
	$(OLDER)/bin/pip install --quiet 'numpy==1.26.*' --editable '.[fast,cluster,test]'
	$(OLDER)/bin/pip install --quiet --no-deps --upgrade --target $(OLDER)/torch-npu torch-npu==2.7.1
	touch $@
