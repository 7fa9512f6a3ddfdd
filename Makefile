PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
# These pin OpenBLAS to an old kernel on some machines, which would slow every contender.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks
ARGS ?= --suite main relatives methods insurance formula startup memory

.PHONY: demo test lint bench

demo: .venv/with-examples
	$(BIN)/python examples/demo.py

test: .venv/with-test
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/with-lint .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For example: make bench ARGS="--suite sweep --seed 7"
bench: .venv/with-test
	PYTHON=$(BIN)/python benchmarks/setup_peers.sh
	$(BENCH) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
