# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
EXTRAS := dask,privacy,report,skops
CPP_FILES := $(shell find cpp -name '*.cpp' -o -name '*.hpp')
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-slow lint format bench wheel check-install build clean

demo: build
	$(BIN)/python examples/demo.py

test: build $(VENV)/.group-test $(VENV)/.extras
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 -m 'not slow' $(ARGS)

test-slow: build $(VENV)/.group-test $(VENV)/.extras
	$(BIN)/python -m pytest -m slow $(ARGS)

.PHONY: test-sklearn
test-sklearn: build $(VENV)/.group-test
	$(BIN)/python -m tests.upstream -q -n auto --maxprocesses 8 --disable-warnings $(ARGS)

lint: $(VENV)/.group-lint $(VENV)/.extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)

format: $(VENV)/.group-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP_FILES)

.PHONY: docs
docs: build $(VENV)/.group-docs $(VENV)/.extras
	$(BIN)/python docs/build_reference.py build/reference

bench: build $(VENV)/.group-test $(VENV)/.group-bench $(VENV)/.extras
	$(BIN)/python -m pytest benchmarks --benchmark-autosave $(ARGS)

# `build` makes the sdist first and the wheel from that.
wheel: $(VENV)/.group-wheel
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	$(BIN)/auditwheel repair --wheel-dir wheelhouse dist/*.whl

check-install: wheel
	PYTHON=$(PYTHON) .ci/demo-from "$$(echo $(CURDIR)/wheelhouse/*.whl)[report]"
	PYTHON=$(PYTHON) .ci/demo-from "fastml[report] @ git+file://$(CURDIR)"

build: $(VENV)/.built

clean:
	rm -rf build dist wheelhouse $(VENV)

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.created
	$(PIP) --group $*
	touch $@

# The install is editable and keeps its build folder, so only changed C++ is compiled again.
EDITABLE := $(PIP) --no-build-isolation --config-settings 'build-dir=build/{wheel_tag}' --editable

$(VENV)/.built: $(VENV)/.group-build CMakeLists.txt $(CPP_FILES) $(shell find cpp -type d)
	$(EDITABLE) '.[report]'
	touch $@

$(VENV)/.extras: pyproject.toml | $(VENV)/.built
	$(EDITABLE) '.[$(EXTRAS)]'
	touch $@

.PRECIOUS: $(VENV)/.group-%
