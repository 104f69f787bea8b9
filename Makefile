PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
QUICK_TESTS := tests/test_*.py tests/config tests/steps \
	tests/cli/test_once.py tests/cli/test_new_interpreters.py tests/simulator/test_rare_histories.py

.PHONY: run test quick lint lock reference

run: .venv/installed
	$(BIN)/filemover run --rules rules.example.yaml

test: lint
	$(BIN)/pytest --numprocesses 4 --dist worksteal

quick: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(QUICK_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev --output-file requirements.lock pyproject.toml

reference: .venv/installed
	$(BIN)/python -m tests.reference > docs/reference.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --constraint requirements.lock --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --requirement requirements.lock
	touch $@
