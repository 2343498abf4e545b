# Every target sets up what it needs in .venv. Choose another Python with: make run PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test quick lint app bench figures

run: .venv/core
	$(BIN)/toyformer demo recall
	$(BIN)/toyformer compare

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

quick: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

app: .venv/app
	$(BIN)/toyformer app $(FLAGS)

bench: .venv/bench
	$(BIN)/python -m benchmarks $(FLAGS)

figures: .venv/dev
	$(BIN)/python -m docs.redraw $(FLAGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("toyformer needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv; the first time takes a minute or two."
	$(INSTALL) --editable .
	touch $@

.venv/app .venv/dev: .venv/core
	$(INSTALL) --editable ".[$(@F)]"
	touch $@

# A peer only. Its dependencies need CUDA, and its plain PyTorch forms do not.
.venv/bench: .venv/dev
	$(INSTALL) --no-deps fla-core
	touch $@
