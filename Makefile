PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard $(addprefix core/outrider_core/*/*.,pyx pxd c h))

export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: run test demo bench bench-long soak fuzz tools lint proto image build

run: build
	$(BIN)/outrider serve $(ARGS)

test: build
	$(BIN)/pytest -q -n 4 -rs -m 'not integration' $(ARGS)

demo: build
	$(BIN)/outrider demo

bench: build .venv/bench
	$(BIN)/pytest -q benchmarks --timeout=0 -m 'not long' $(ARGS)

bench-long: build .venv/bench
	$(BIN)/pytest -q benchmarks --timeout=0 -m long $(ARGS)

soak: build
	$(BIN)/python -m tests.simulation 1000000
	$(BIN)/python -m tests.history 200

fuzz:
	tools/fuzz.sh $(ARGS)

# Programs that some tests and benchmarks use, and skip without. Needs micromamba.
tools: .tools/installed

lint: build .venv-proto/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxd,$(NATIVE))
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml outrider_core.native outrider_core.fastpath
	$(BIN)/lint-imports
	.venv-proto/bin/python tools/generate.py --check
	.venv-proto/bin/python tools/reference.py --check

proto: build .venv-proto/installed
	.venv-proto/bin/python tools/generate.py
	.venv-proto/bin/python tools/reference.py

image:
	tools/build-image.sh

build: .venv/built

.venv/installed: pyproject.toml
	@echo "Setting up .venv and compiling the core; this takes a minute or two."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev,semantic]'
	touch $@ .venv/built

# Installing compiles too, so ask the files again what is left to do.
.venv/built: .venv/installed setup.py $(NATIVE)
	@if [ ! -e $@ ] || [ -n "$$(find setup.py $(NATIVE) -newer $@)" ]; then \
		$(BIN)/python setup.py --quiet build_ext --inplace; \
	fi
	@touch $@

.venv/bench: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	touch $@

.tools/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools --channel conda-forge buf docker-compose etcd grpcurl valkey-server
	touch $@

# Stubs from this old generator load on protobuf 5, 6 and 7; newer ones do not.
.venv-proto/installed:
	$(PYTHON) -m venv .venv-proto
	.venv-proto/bin/pip install --quiet grpcio-tools==1.70.0 mypy-protobuf==3.6.0 unasync==0.6.0
	touch $@
