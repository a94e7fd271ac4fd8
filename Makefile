PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint reference install-check race

demo: .venv/.product
	$(BIN)/autodo fit autodo/InvManagement-v1 --time-limit 60

# Ray runs its workers at a low priority, so tests beside them would starve them.
test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile --ignore tests/search/test_cluster.py
	$(BIN)/pytest -q tests/search/test_cluster.py

lint: .venv/.dev
	$(BIN)/ruff check src tests benchmarks examples docs/reference.py
	$(BIN)/ruff format --check src tests benchmarks examples docs/reference.py
	$(BIN)/mypy

reference: .venv/.product
	$(BIN)/python docs/reference.py

race: .venv/.product
	$(BIN)/pip install -q -e '.[race]'
	$(BIN)/python benchmarks/race.py

install-check:
	PYTHON=$(PYTHON) benchmarks/install.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/.product
