# Every target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BUILD_DIR := build/{wheel_tag}
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
EXTRAS := cli,dask,privacy,report,skops
CPP_FILES := $(shell find cpp -name '*.cpp' -o -name '*.hpp')
QUICK_TESTS = -m pytest -q -n auto --maxprocesses 8 -m 'not slow' $(ARGS)
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-slow lint format bench wheel check-install build clean
.PHONY: sanitize test-clang test-old-cpus test-oldest-dependencies cross-compile

demo: build
	$(BIN)/python examples/demo.py

test: build $(VENV)/.group-test $(VENV)/.extras
	$(RUNNER) $(BIN)/python $(QUICK_TESTS)

# More threads than cores, so that every way of cutting up the work is reached.
.PHONY: test-threads
test-threads: build $(VENV)/.group-test $(VENV)/.extras
	OMP_NUM_THREADS=16 $(BIN)/python $(QUICK_TESTS) -k 'threads and bits'

test-slow: build $(VENV)/.group-test $(VENV)/.extras
	$(BIN)/python -m pytest -m slow $(ARGS)

.PHONY: test-sklearn
test-sklearn: build $(VENV)/.group-test
	$(BIN)/python -m tests.upstream -q -n auto --maxprocesses 8 --disable-warnings $(ARGS)

.PHONY: test-gallery
test-gallery: build $(VENV)/.group-test $(VENV)/.extras
	$(BIN)/python -m tests.patch.gallery build/gallery $(ARGS)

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
	rm -rf build/docs docs/reference/api
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

.PHONY: refresh-docs
refresh-docs: build $(VENV)/.group-test $(VENV)/.extras
	$(BIN)/python -m tests.manual $(ARGS)

bench: build $(VENV)/.group-test $(VENV)/.group-bench $(VENV)/.extras
	$(BIN)/python -m pytest benchmarks --benchmark-autosave $(ARGS)

# `build` makes the sdist first and the wheel from that.
wheel: $(VENV)/.group-wheel
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	$(BIN)/auditwheel repair --wheel-dir wheelhouse dist/*.whl

WHEEL := $$(echo $(CURDIR)/wheelhouse/*.whl)

check-install: wheel
	$(BIN)/python .ci/check_wheel.py "$(WHEEL)"
	PYTHON=$(PYTHON) .ci/demo-from "$(WHEEL)[cli,report]"
	PYTHON=$(PYTHON) .ci/demo-from "fastml[cli,report] @ git+file://localhost$(CURDIR)"

# The checks of docs/internals/platforms.md. Each keeps its environment and its build in build/<target>.
OWN_BUILD = VENV=build/$@/venv BUILD_DIR=build/$@/core
OWN_PYTHON = build/$@/venv/bin/python
OWN_ENVIRONMENT = $(PYTHON) -m venv --clear --without-pip build/$@/venv && \
	$(BIN)/python -m pip --python $(OWN_PYTHON) install --quiet --group test

sanitize:
	CXX=g++ CMAKE_ARGS=-DFASTML_SANITIZE=ON SKBUILD_CMAKE_BUILD_TYPE=Debug \
		$(MAKE) test $(OWN_BUILD) RUNNER=.ci/with-sanitizers

test-clang:
	CXX=clang++ CMAKE_ARGS=-DFASTML_WERROR=ON $(MAKE) test $(OWN_BUILD)

test-old-cpus: wheel
	$(OWN_ENVIRONMENT) "$(WHEEL)"
	.ci/test-on-cpu $(OWN_PYTHON) Nehalem baseline 1000 $(ARGS)
	.ci/test-on-cpu $(OWN_PYTHON) Haswell avx2 2 $(ARGS)

test-oldest-dependencies: wheel
	mkdir -p build/$@
	$(BIN)/python .ci/oldest_dependencies.py > build/$@/constraints.txt
	$(OWN_ENVIRONMENT) --constraint build/$@/constraints.txt "$(WHEEL)[$(EXTRAS)]"
	$(OWN_PYTHON) $(QUICK_TESTS)

# This machine's Python headers serve, since both targets have the same type sizes.
cross-compile: $(VENV)/.group-build
	$(BIN)/cmake -S . -B build/$@ -G Ninja -DCMAKE_BUILD_TYPE=Release -DFASTML_WERROR=ON \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DPython_EXECUTABLE=$(BIN)/python \
		-DPython_INCLUDE_DIR="$$($(BIN)/python -c 'import sysconfig as s; print(s.get_path("include"))')" \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	$(BIN)/cmake --build build/$@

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
EDITABLE := $(PIP) --no-build-isolation --config-settings 'build-dir=$(BUILD_DIR)' --editable

$(VENV)/.built: $(VENV)/.group-build CMakeLists.txt $(CPP_FILES) $(shell find cpp -type d)
	$(EDITABLE) '.[cli,report]'
	touch $@

$(VENV)/.extras: pyproject.toml | $(VENV)/.built
	$(EDITABLE) '.[$(EXTRAS)]'
	touch $@

.PRECIOUS: $(VENV)/.group-%
