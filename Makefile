PYTHON ?= python3
BIN = .venv/bin
FRAMEWORKS = .venv/frameworks
NEWEST_PYTHON ?= 3.15
# What --quick leaves out, and rests most on the dependencies: the server, PostgreSQL, model calls and subprocesses.
ACROSS_VERSIONS = $(addprefix tests/server/test_,api.py documented.py otlp.py recordings.py serve.py) \
	tests/providers/test_sending.py tests/providers/test_clouds.py tests/replays/test_rebuild.py

.PHONY: demo lint quick test frameworks pin-frameworks lowest newest beside docs benchmarks

demo: .venv/demo-installed
	@PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo.sh

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

quick: lint
	$(BIN)/pytest -n auto --quick -rfE

test: lint
	$(BIN)/pytest -n auto
	$(MAKE) frameworks

frameworks: .venv/dev-installed $(FRAMEWORKS)/installed
	TRANSFORMERS=$(BIN)/transformers $(FRAMEWORKS)/bin/pytest -n auto --maxprocesses 4 tests/frameworks

pin-frameworks: .venv/dev-installed
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml tests/frameworks/requirements.in --output-file tests/frameworks/requirements.txt

lowest: | $(BIN)/uv
	.ci/environment .venv/lowest $(BIN)/python lowest
	.venv/lowest/bin/pytest -n auto --quick -rfE
	.venv/lowest/bin/pytest -n auto -rfE $(ACROSS_VERSIONS)

newest: | $(BIN)/uv
	.ci/environment .venv/newest $(NEWEST_PYTHON)
	.venv/newest/bin/pytest -n auto --quick -rfE
	.venv/newest/bin/pytest -n auto -rfE $(ACROSS_VERSIONS)

beside: | $(BIN)/uv
	.ci/frameworks-resolve

docs: .venv/dev-installed
	$(BIN)/python docs/write_cli.py > docs/cli.md

benchmarks: .venv/dev-installed
	$(BIN)/python benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt uv

.venv/demo-installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[local,server]"
	touch $@

.venv/dev-installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/pip install --quiet --requirement requirements-dev.txt --editable .
	touch $@

$(FRAMEWORKS)/installed: pyproject.toml tests/frameworks/requirements.txt tests/frameworks/older.txt
	$(PYTHON) -m venv --clear $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/pip install --quiet --requirement tests/frameworks/requirements.txt --editable .
	$(FRAMEWORKS)/bin/pip install --quiet --no-deps --target $(FRAMEWORKS)/older --requirement tests/frameworks/older.txt
	touch $@
