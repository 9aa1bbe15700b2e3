PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lint test test-quick test-cluster test-gpu soak bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -c 'from tabmixer.model.cpu.network import load_kernels; load_kernels()'
	touch $@

demo: setup
	$(BIN)/python -m tabmixer.search --space search_spaces/digits.yaml

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-quick: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

# Needs root, and Debian's openssh-server, rsync, iproute2 and tmux. The hosts install from the wheels fetched here.
test-cluster: setup
	$(BIN)/pip wheel --quiet --constraint constraints.txt --wheel-dir .venv/wheels '.[cluster]' setuptools
	rm -rf build .venv/wheels/tabmixer-*
	unshare --net --pid --fork --kill-child --mount --mount-proc $(BIN)/python -m tests.cluster.real_launch .venv/wheels
	$(BIN)/pytest tests/cluster/each_gpu_fault.py

# It installs nothing, so that it needs no network. Without `make setup`, it takes the packages of $(PYTHON).
test-gpu:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m tests.gpu $(STEPS) $(if $(OUT),--out '$(OUT)')

soak: setup
	$(BIN)/python -m tests.search.soak

bench: setup
	$(if $(filter tables,$(SUITES)),$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[peers]')
	$(BIN)/python -m benchmarks $(SUITES)
