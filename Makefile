PYTHON ?= python3
PORT ?= 5006
BIN := .venv/bin

ifneq ($(wildcard ../shared/data),)
export NOWCAST_DATA ?= $(abspath ../shared/data)
endif

.PHONY: run test setup

run: .venv/installed-all
	$(BIN)/nowcast demo --output output --port $(PORT)

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

setup: .venv/installed-dev

# The stem names the extra. Running needs none of the test tools, one of which has to be compiled.
.venv/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
