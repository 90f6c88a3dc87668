PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(wildcard $(addprefix core/outrider_core/*/*.,pyx pxd c h))
ADAPTERS := openai anthropic langchain openai-agents crewai autogen

export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: run test demo bench bench-adapters bench-long soak fuzz tools lint proto baseline image build adapter-environments agent-programs gateways

run: build
	$(BIN)/outrider serve $(ARGS)

test: build
	$(BIN)/pytest -q -n 4 -rs -m 'not integration' $(ARGS)

demo: build
	$(BIN)/outrider demo

bench: build .venv/bench
	$(BIN)/pytest -q benchmarks --timeout=0 -m 'not long' $(ARGS)

bench-adapters: build $(ADAPTERS:%=.venv-%/installed)
	@for name in $(ADAPTERS); do .venv-$$name/bin/python -m benchmarks.adapters $$name || exit; done

bench-long: build .venv/bench
	$(BIN)/pytest -q benchmarks --timeout=0 -m long $(ARGS)

soak: build
	$(BIN)/python -m tests.simulation 1000000
	$(BIN)/python -m tests.history 200
	$(BIN)/python -m tests.history 200 --local
	$(BIN)/python -m tests.history 200 --power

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
	$(BIN)/python tools/cli_reference.py --check

proto: build .venv-proto/installed
	.venv-proto/bin/python tools/generate.py
	.venv-proto/bin/python tools/reference.py
	$(BIN)/python tools/cli_reference.py

# Freezes what is new in the public surface, and drops nothing.
baseline: build tools
	$(BIN)/python -m tests.surface.facts
	buf breaking --against proto/baseline.binpb
	buf build --exclude-source-info -o proto/baseline.binpb

image:
	tools/build-image.sh

build: .venv/built

adapter-environments: $(ADAPTERS:%=.venv-%/installed) .venv-local-model/installed

# Installing the client alone into .venv removes the sidecar, so set it up again.
ifeq (,$(wildcard $(BIN)/outrider))
.PHONY: .venv/installed
endif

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

# The frameworks' pins clash, so each has an environment of its own, with the client alone.
.venv-langchain/installed: ALSO = langchain-openai langchain-anthropic
.venv-crewai/installed: ALSO = 'crewai[anthropic,azure-ai-inference,bedrock]'
.venv-autogen/installed: ALSO = 'autogen-ext[anthropic,ollama,openai]' 'anthropic<1'
$(ADAPTERS:%=.venv-%/installed): .venv-%/installed: clients/python/pyproject.toml | .venv-uv/installed
	.venv-uv/bin/uv venv --quiet --clear --python $(PYTHON) .venv-$*
	.venv-uv/bin/uv pip install --quiet --python .venv-$* --editable 'clients/python[$*]' $(ALSO) \
		mypy pytest pytest-asyncio pytest-timeout types-grpcio types-protobuf
	touch $@

.venv-uv/installed:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv
	touch $@

.venv-local-model/installed: clients/python/pyproject.toml | .venv-uv/installed
	$(PYTHON) -m venv .venv-local-model
	.venv-local-model/bin/pip install --quiet --no-compile torch==2.13.0
	.venv-uv/bin/uv pip install --quiet --python .venv-local-model --editable 'clients/python[openai]' \
		transformers pytest pytest-asyncio pytest-timeout
	touch $@

# Real coding agents and the providers' libraries, for tests/agents. They are kept apart from any on this machine.
agent-programs: .agents/installed

.agents/installed: | .venv-uv/installed
	mkdir -p .agents
	npm install --prefix .agents --no-audit --no-fund --no-package-lock --silent \
		@openai/codex@0.177.3 opencode-ai@1.19.5 openai@7 @anthropic-ai/sdk@1
	.venv-uv/bin/uv venv --quiet --clear --python $(PYTHON) .agents/mini
	.venv-uv/bin/uv pip install --quiet --python .agents/mini mini-swe-agent==2.4.6 anthropic
	.venv-uv/bin/uv venv --quiet --clear --python $(PYTHON) .agents/aider
	.venv-uv/bin/uv pip install --quiet --python .agents/aider aider-chat==0.86.2
	touch $@

# The proxy's peers in `make bench`.
gateways: .gateways/installed

.gateways/installed: | .venv-uv/installed
	mkdir -p .gateways
	npm install --prefix .gateways --no-audit --no-fund --no-package-lock --silent @portkey-ai/gateway@1.15.2
	.venv-uv/bin/uv venv --quiet --clear --python $(PYTHON) .gateways/litellm
	.venv-uv/bin/uv pip install --quiet --python .gateways/litellm 'litellm[proxy]'
	touch $@
