# Each target sets up what it needs. Choose the interpreter with `make install PYTHON=python3.12`.
PYTHON ?= python3

BIN := .venv/bin
BARE := .venv/.bare
STAMP := .venv/.installed
ON_PATH := PATH="$(CURDIR)/$(BIN):$$PATH"

# The tests start hundreds of Python processes, each of which would otherwise compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install temporal lock lint test test-slow test-agents test-all demo chaos bench

install: $(STAMP) temporal

temporal: | $(BARE)
	@$(ON_PATH) command -v temporal >/dev/null || { \
		echo "Fetching the temporal program"; \
		program=$$($(BIN)/python -c "$$FIND_TEMPORAL") && ln -sf "$$program" $(BIN)/temporal; }

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --universal --python-version 3.11 --all-extras --group dev --group bench \
		--no-header --no-annotate pyproject.toml -o requirements.lock
	.ci/agents lock

lint: $(STAMP)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(ON_PATH) $(BIN)/pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

# These spend much of their time waiting, so there are more processes than cores.
test-slow: install
	$(ON_PATH) $(BIN)/pytest -n 4 --dist worksteal -m slow $(ARGS)

# Temporal's agent integrations need an environment of their own.
test-agents: install
	.ci/agents -n 3 --dist worksteal $(ARGS)

test-all: test test-slow test-agents

demo: $(BARE) temporal
	@$(ON_PATH) $(BIN)/python -m examples.demo

chaos: install
	$(ON_PATH) $(BIN)/python -m tests.chaos $(ARGS)

bench: install
	$(ON_PATH) $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Wallbreak needs Python 3.11 or later. Name one with PYTHON=.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' requirements.lock)"

# The demo needs no extra, and some of those have no wheels for Intel Macs or macOS 13.
# Without bytecode, the first import of the Temporal SDK takes twice as long.
$(BARE): requirements.lock pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --constraints requirements.lock --editable .
	@touch $@

$(STAMP): requirements.lock pyproject.toml | $(BARE)
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --requirements requirements.lock --editable .
	$(BIN)/python -m compileall -q wallbreak
	@touch $@

define FIND_TEMPORAL
import pathlib, sys
from wallbreak.errors import WallbreakError
from wallbreak.local.temporal_program import find_program
try:
    print(find_program(pathlib.Path(".venv")))
except WallbreakError as error:
    sys.exit(str(error))
endef
temporal: export FIND_TEMPORAL := $(FIND_TEMPORAL)
