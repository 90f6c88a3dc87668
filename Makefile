PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard $(addprefix core/outrider_core/native/*.,pyx pxd c h))

.PHONY: run test demo bench lint proto build

run: build
	$(BIN)/outrider serve $(ARGS)

test: build
	$(BIN)/pytest -q -n 3 $(ARGS)

demo: build
	$(BIN)/outrider demo

bench: build
	$(BIN)/pytest -q benchmarks --timeout=0 $(ARGS)

lint: build .venv-proto/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxd,$(NATIVE))
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml outrider_core.native
	$(BIN)/lint-imports
	.venv-proto/bin/python tools/generate.py --check

proto: build .venv-proto/installed
	.venv-proto/bin/python tools/generate.py

build: .venv/built

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev,semantic]'
	touch $@ .venv/built

.venv/built: .venv/installed setup.py $(NATIVE)
	@if [ -n "$(filter-out .venv/installed,$?)" ]; then $(BIN)/python setup.py --quiet build_ext --inplace; fi
	touch $@

# Stubs from this old generator load on protobuf 5, 6 and 7; newer ones do not.
.venv-proto/installed:
	$(PYTHON) -m venv .venv-proto
	.venv-proto/bin/pip install --quiet grpcio-tools==1.70.0 mypy-protobuf==3.6.0 unasync==0.6.0
	touch $@
