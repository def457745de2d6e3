PYTHON ?= python3
BIN := .venv/bin
# The tests compare with torch. Any build and any recent release will do.
TORCH ?= torch==2.13.0

.PHONY: demo test lint bench

demo: .venv/.package
	$(BIN)/tilewright run examples/flash_attention.py

test: .venv/.development
	$(BIN)/pytest -q -n auto

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.development
	$(BIN)/python benchmarks/kernels.py
	$(BIN)/python benchmarks/overheads.py

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.development: .venv/.package
	$(BIN)/pip install -q -e '.[dev]' '$(TORCH)'
	touch $@
