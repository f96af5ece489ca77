PYTHON ?= python3
BIN = .venv/bin
NEWEST = --limit 1 --json | $(BIN)/python -c 'import json, sys; print(json.load(sys.stdin)[0]["id"])'

.PHONY: demo lint quick test docs benchmarks

demo: .venv/demo-installed
	$(BIN)/onrecord run examples/policy-qa/experiment.yaml > /dev/null
	@echo
	@$(BIN)/onrecord replay $$($(BIN)/onrecord list executions $(NEWEST)) --reason "Trying the demo"
	@echo
	@$(BIN)/onrecord show $$($(BIN)/onrecord list experiments $(NEWEST))
	@printf '\nTo open these results in Studio:\n  $(BIN)/onrecord serve\n'

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

quick: lint
	$(BIN)/pytest -n auto --quick -rfE

test: lint
	$(BIN)/pytest -n auto

docs: .venv/dev-installed
	$(BIN)/python docs/write_cli.py > docs/cli.md

benchmarks: .venv/dev-installed
	status=0; for name in speed intake store limits studio faults web_faults studies labels; do $(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[local,server]"
	touch $@

.venv/dev-installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@
