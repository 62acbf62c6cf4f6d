PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test benchmark

demo: .venv/installed
	$(BIN)/runner cases/matmul/*.yaml

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	RUNNER_TEST_TORCH_NPU=$(CURDIR)/.venv/torch-npu $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadfile

benchmark: .venv/installed-for-tests
	$(BIN)/python benchmarks/judging.py
	$(BIN)/python benchmarks/running.py

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable '.[fast]'
	touch $@

# The tests read torch_npu's schemas. It stays off the import path, where it would break `import torch` without CANN.
.venv/installed-for-tests: .venv/installed
	$(INSTALL) --editable '.[fast,cluster,test]'
	$(INSTALL) --no-deps --upgrade --target .venv/torch-npu torch-npu
	touch $@
