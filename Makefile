PYTHON ?= python3
BIN := .venv/bin
# Tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install sweep test test-slow test-learning test-cuda lint bench

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	$(BIN)/python -m pip install --no-deps --no-build-isolation -e .
	touch $@

.venv/bench-installed: .venv/installed
	$(BIN)/python -m pip install --no-build-isolation -c requirements.txt -e '.[bench]'
	touch $@

sweep: install
	$(BIN)/python launch.py -m extractor=ofenet,dummy seed=0,1,2

test: install
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal -m "not slow and not survey"

# The SLURM tests take turns and mostly wait, so they get a worker beyond the two that compute.
test-slow: install
	$(BIN)/python -m pytest -n 3 --dist loadgroup -m slow

test-learning: install
	$(BIN)/python -m pytest -n auto -m "slow or survey" tests/agents

test-cuda: .venv/bench-installed
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU')"
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m cuda
	$(BIN)/python -m benchmarks --device cuda --rounds 5

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/bench-installed
	$(BIN)/python -m benchmarks
