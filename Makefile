PYTHON ?= python3
BIN := .venv/bin
VEV_HOME ?= data
export VEV_HOME

# Dagster refuses a relative path, and make's own path functions split at spaces.
DAGSTER_HOME ?= $(shell mkdir -p "$(VEV_HOME)" && cd "$(VEV_HOME)" && pwd)/dagster
DAGSTER := DAGSTER_DISABLE_TELEMETRY=1 DAGSTER_HOME="$(DAGSTER_HOME)" PYTHONWARNINGS="ignore:Function \`" $(BIN)/dagster
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
TESTS ?= $(PARALLEL)

.PHONY: report ui test test-quick lint pytest test-lowest test-vllm setup instance

report: instance
	@DAGSTER_MODULE_NAME=vev_assets.definitions $(DAGSTER) asset materialize --select report --config-json '{"loggers": {"plain": {}}}'

ui: setup
	@$(BIN)/vev ui

test: setup
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

test-quick: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

test-lowest: .venv-lowest/installed
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest $(TESTS)

test-vllm: setup
	$(if $(VLLM),,$(error Name the environment that has vLLM: make test-vllm VLLM=/path/to/it))
	VEV_TEST_VLLM="$(VLLM)" $(BIN)/pytest vev_assets_tests/models/test_real_vllm.py

setup: .venv/installed

instance: setup
	@mkdir -p "$(DAGSTER_HOME)"
	@test -e "$(DAGSTER_HOME)/dagster.yaml" || cp vev_assets/defs/dagster.yaml "$(DAGSTER_HOME)/"

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --editable ".[dev]"
	@touch $@

.venv-lowest/installed: pyproject.toml .ci/lowest_versions.py
	$(PYTHON) -m venv .venv-lowest
	$(PYTHON) .ci/lowest_versions.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --constraint .venv-lowest/constraints.txt --editable ".[dev]"
	@touch $@
