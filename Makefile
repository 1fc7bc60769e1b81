PYTHON ?= python3
BIN = .venv/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
UV = $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# uv leaves each module to be compiled when it is first imported. With this set, every process would do that again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run watch try test check bench

# Sweep the sample web, or your own list: make run SEEDS=domains.csv
run: .venv/has-sitesweep
ifdef SEEDS
	@PATH="$(CURDIR)/$(BIN):$$PATH" sitesweep run "$(SEEDS)"
else
	@$(BIN)/python -m examples.sample_web
endif
	@echo "The sitesweep command is in $(BIN); to put it on your PATH: . $(BIN)/activate" >&2

# Watch the sample web, whose news sites publish as it runs.
watch: .venv/has-sitesweep
	@$(BIN)/python -m examples.sample_web watch

# A shell in which `sitesweep` reaches the sample web, for docs/first-steps.md.
try: .venv/has-sitesweep
	@$(BIN)/python -m examples.sample_web shell

test: .venv/has-dev
	$(BIN)/pytest --quiet --numprocesses auto --maxschedchunk 1 --ignore tests/cloudflare

# All of it takes about two hours. For a part: make bench SECTIONS="wide deep"
bench: .venv/has-bench $(if $(filter cloudflare,$(or $(SECTIONS),cloudflare)),deploy/cloudflare/node_modules/.installed)
	@$(BIN)/python -m compileall -q src
	$(BIN)/python -m bench $(SECTIONS)

check: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sitesweep needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/has-sitesweep: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

# uv is many times quicker, but does not read pip's configuration, which may name the only index within reach.
.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	{ $(PIP) uv && $(UV) --editable '.[$*]'; } || $(PIP) --editable '.[$*]'
	@touch $@

-include deploy/*/targets.mk
