# `make lab` and `make test` each build .venv/ on first use. docs/setup.md lists the variables.
PYTHON_VERSION := $(strip $(shell cat .python-version))
PYTHON ?= $(PYTHON_VERSION)
LOCAL_UV := build/uv/bin/uv
UV ?= $(or $(shell command -v uv),$(LOCAL_UV))
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
GPU ?= $(shell nvidia-smi -L 2>/dev/null | grep -c '^GPU' | grep -v '^0')
TORCH_CPU_INDEX ?= https://download.pytorch.org/whl/cpu

ENV := $(CURDIR)/.venv
INSTALL := "$(UV)" pip install --python "$(ENV)/bin/python" --compile-bytecode
RUN := PATH="$(ENV)/bin:$$PATH"
# One process per core, each on one thread: the tests are too small to gain from threads.
PYTEST := $(RUN) OMP_NUM_THREADS=1 pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: lab test test-full lint env

lab: env
	$(RUN) jupyter lab --config=jupyter_lab_config.py $(LAB_FLAGS) notebooks/00_start_here.ipynb --ServerApp.root_dir=.

test: env
	$(PYTEST)

test-full: env
	$(PYTEST) -m "full or not full"

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

env: .venv/.ready

$(LOCAL_UV):
	python3 -m pip install --quiet --upgrade --target build/uv uv \
	$(if $(CONDA),|| { rm -rf build/uv && "$(CONDA)" create --yes --prefix "$(CURDIR)/build/uv" --override-channels --channel conda-forge uv; }) \
	|| { echo "uv could not be installed. Install it (https://docs.astral.sh/uv/), then repeat this command." >&2; exit 1; }

# An environment on another Python is removed only after uv has found or downloaded $(PYTHON).
.venv/.python-$(PYTHON_VERSION): | $(filter $(LOCAL_UV),$(UV))
	"$(ENV)/bin/python" --version 2>/dev/null | grep -qF "Python $(PYTHON)." || { \
	"$(UV)" run --no-project --python "$(PYTHON)" python --version \
	&& rm -rf .venv && "$(UV)" venv --no-project --seed --python "$(PYTHON)" .venv; }
ifneq ($(TORCH),)
	$(INSTALL) $(TORCH)
else ifeq ($(shell uname)$(GPU),Linux)
	$(INSTALL) --no-deps --default-index "$(TORCH_CPU_INDEX)" torch \
	|| echo "No CPU build of torch could be installed. Using the default build, with its CUDA libraries."
endif
	touch $@

.venv/.ready: .venv/.python-$(PYTHON_VERSION) pyproject.toml | $(filter $(LOCAL_UV),$(UV))
	$(INSTALL) --editable ".[lab,instructor,site,dev]"
	touch $@
