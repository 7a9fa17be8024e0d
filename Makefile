# Needs only Python 3.11 or later. Everything else is installed into .venv from requirements/.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TRAINING_PYTHON ?= $(VENV)/training/bin/python
INSTALLED := $(VENV)/.installed
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

# Markers of the tests that need a program which this machine lacks.
LACKING := $(if $(shell command -v promtool),,prometheus) $(if $(shell command -v chromium),,browser)
LACKING += $(if $(shell command -v initdb)$(wildcard /usr/lib/postgresql/*/bin/initdb),,postgres)
SELECT := $(if $(strip $(LACKING)),-m "$(subst @,not ,$(subst $() , and ,$(addprefix @,$(strip $(LACKING)))))")

.PHONY: help demo test lint generate lock reference e2e training bench soak

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12

$(INSTALLED): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tutti needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --require-hashes --no-deps -r requirements/dev.txt
	$(PIP) install --no-deps --no-build-isolation --editable .
	@$(BIN)/python -m pip --disable-pip-version-check check >/dev/null || { echo 'requirements/ does not satisfy pyproject.toml: run `make lock`'; exit 1; }
	@touch $@

demo: $(INSTALLED) ## Watch one job meet too few GPUs, without Tutti and with it
	$(BIN)/tutti demo

test: $(INSTALLED) ## Run the tests on a real control plane; ARGS are passed to pytest
	@# The tests start Tutti hundreds of times, and PYTHONDONTWRITEBYTECODE would have each compile it anew.
	$(BIN)/python -m compileall -q operator
	$(BIN)/python -m pytest -n 2 --dist loadfile --random-order $(SELECT) $(ARGS)
ifneq ($(SELECT),)
	@printf '\n*** NOT RUN: the tests marked: %s\n' "$(strip $(LACKING))"
	@printf '*** "prometheus" needs promtool on PATH, "browser" needs chromium, and "postgres" needs PostgreSQL.\n'
endif

lint: $(INSTALLED) ## Check style, types, import rules, and that generated files are current
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tools.generate --check

generate: $(INSTALLED) ## Rewrite crds/, the chart's generated files and deploy/
	$(BIN)/python -m tools.generate

lock: ## Rewrite requirements/ from pyproject.toml; ARGS=--upgrade takes newer versions
	$(PYTHON) -m venv $(VENV)
	$(PIP) install uv
	$(LOCK) $(ARGS) pyproject.toml -o requirements/runtime.txt
	$(LOCK) $(ARGS) pyproject.toml --all-extras -o requirements/dev.txt
	printf 'grpcio\ngrpcio-tools\n' | $(LOCK) $(ARGS) - -c requirements/runtime.txt -o requirements/e2e.txt
	echo hatchling | $(LOCK) $(ARGS) - -o requirements/build.txt

reference: $(INSTALLED) ## Compare the allocator and CEL with Kubernetes' own, and record its verdicts (needs Go)
	cd tests/fit/reference/program && go build -o $(abspath $(VENV))/bin/reference .
	$(BIN)/python -m tests.fit.reference $(BIN)/reference

e2e: $(INSTALLED) ## Build the image and try the chart on a real kubelet (needs Docker and kind, or root)
	$(BIN)/python -m e2e

training: $(INSTALLED) $(TRAINING_PYTHON) ## Run a real PyTorch job with each callback; TRAINING_PYTHON may name your own
	TRAINING_PYTHON=$(abspath $(TRAINING_PYTHON)) $(BIN)/python -m pytest e2e/training $(ARGS)

$(VENV)/training/bin/python:
	$(PYTHON) -m venv $(VENV)/training
	$@ -m pip install --quiet torch lightning transformers accelerate || { rm -r $(VENV)/training; exit 1; }

bench: $(INSTALLED) ## Measure all that docs/performance.md has, on an otherwise idle machine; ARGS go to the speed runs
	$(BIN)/python -m compileall -q operator
	$(BIN)/python -m benchmarks.speed $(ARGS)
	$(BIN)/python -m benchmarks.policy_scale
	$(BIN)/python -m benchmarks.policy_scale --sharing
	$(BIN)/python -m benchmarks.fit_scale
	$(BIN)/python -m benchmarks.history
	$(BIN)/python -m benchmarks.day
	$(BIN)/python -m benchmarks.day --scoring 8
	$(BIN)/python -m benchmarks.tight_gangs
	$(BIN)/python -m benchmarks.ui
ifdef OPENB
	$(BIN)/python -m benchmarks.packing $(OPENB)
else
	@echo '*** NOT RUN: packing. OPENB must name a folder with the openb trace.'
endif
ifdef FAULT_TRACE
	$(BIN)/python -m benchmarks.node_faults $(FAULT_TRACE)
	$(BIN)/python -m benchmarks.node_faults $(FAULT_TRACE) --gangs 2 --size 160
else
	@echo '*** NOT RUN: node faults. FAULT_TRACE must name the InfiniteHBD trace.'
endif

soak: $(INSTALLED) ## Run every fault, the races and the churn, for about an hour
	$(BIN)/python -m pytest -s tests/integration/test_faults.py tests/integration/test_start.py tests/integration/test_crashes*.py tests/chart/test_installation.py benchmarks/soak.py $(ARGS)
