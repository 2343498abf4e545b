# Every target sets up what it needs in .venv. Choose another Python with: make run PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test test-long test-gpu quick lint app bench figures always

run: .venv/core
	$(BIN)/toyformer demo recall
	$(BIN)/toyformer compare

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not long"

test-long: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

test-gpu: .venv/dev
	$(BIN)/python -m tests.on_gpu

quick: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow and not long"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

app: .venv/app
	$(BIN)/toyformer app $(FLAGS)

bench: .venv/dev
	$(BIN)/python -m benchmarks $(FLAGS)

figures: .venv/dev
	$(BIN)/python -m docs.redraw $(FLAGS)

# A stamp is written last, so a step that failed or was stopped is done again. The first step runs
# every time, since another Python may have left .venv, and writes its stamp only if it has to.
.venv/ready: always
	@$(PYTHON) scripts/install.py venv

.venv/core: pyproject.toml constraints.txt .venv/ready
	@echo "Installing into .venv; the first time takes a minute or two."
	$(BIN)/python scripts/install.py torch
	$(INSTALL) --editable .
	touch $@

.venv/app: .venv/core
	$(INSTALL) --editable ".[app]"
	touch $@

# Tests and benchmarks compare with fla-core. Its dependencies need CUDA; its plain forms do not.
.venv/dev: .venv/core
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps fla-core
	touch $@
