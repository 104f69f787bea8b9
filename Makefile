PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
# These tests start no server and download nothing.
QUICK_TESTS := -k 'not postgres' tests/test_*.py tests/config tests/core \
	$(addprefix tests/cli/test_,dates.py help.py new_interpreters.py once.py unread_secrets.py) \
	$(addprefix tests/steps/test_,columns.py encryption_key_file.py naming.py pipe.py text.py) \
	$(addprefix tests/end_to_end/test_,delivery.py resend_to.py) \
	tests/backends/test_contract.py::TestMemoryBackend \
	tests/journal/test_new_journal.py \
	tests/simulator/test_rare_histories.py \
	'tests/simulator/test_histories.py::test_histories_keep_the_promises[0]'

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
