PYTHON ?= python3
PORT ?= 5006
BIN := .venv/bin

ifneq ($(wildcard ../shared/data),)
export NOWCAST_DATA ?= $(abspath ../shared/data)
endif

.PHONY: run test setup

run: setup
	$(BIN)/nowcast demo --output output --port $(PORT)

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
