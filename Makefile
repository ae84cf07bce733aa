PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test benchmark

demo: .venv/installed-demo
	$(BIN)/recsys train ml-small-2016 --out runs/demo
	$(BIN)/recsys serve runs/demo --port $(PORT)

test: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

benchmark: .venv/installed-dev
	$(BIN)/python -m scripts.benchmarks $(ARGS)

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
