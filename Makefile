PYTHON ?= python3
BIN := .venv/bin
NODE_BIN := .tools/console/node_modules/.bin
INSTALLED := .venv/.installed
export PATH := $(CURDIR)/.tools/bin:$(PATH)

BASELINE := tests/compatibility/released.binpb
# These extras are large, and go into their users' programs, never into a server.
FRAMEWORKS := deepagents inspect openai-agents pydantic-ai
MARKS ?= not long and not engine
CONFORMANCE := tests/sandbox $(addprefix tests/gate/,test_approvals.py test_audit.py test_command_line.py)
# What depends most on how a sandbox was launched. `make test-launches` alone runs all of the suite.
CORE_CONFORMANCE := $(addprefix tests/sandbox/test_,execution.py isolation.py limits.py system.py)
COMPOSE ?= $(shell docker compose version >/dev/null 2>&1 && echo docker compose || echo docker-compose)

.PHONY: run demo up down image wheels dist test test-all test-launches test-kubernetes test-install test-chaos test-e2b test-setup \
  test-frameworks test-vm test-old-bubblewrap chaos bench bench-console lint lint-console format proto lock baseline setup

run: setup  ## Serve, and print a grpcurl line to try
	@scripts/install-tools.sh --optional grpcurl
	$(BIN)/sandward serve

demo: setup  ## Test a project in a sandbox, undo and fork, then take five tasks along a chain
	$(BIN)/python examples/demo_sandbox.py
	$(BIN)/python examples/demo_escalation.py

up: image  ## Start the services with PostgreSQL, in containers
	@scripts/write-env.sh .env workspaces
	$(COMPOSE) up --detach --wait

down:  ## Stop them, and keep their data
	$(COMPOSE) --profile bot --profile prometheus --profile backup down

image:  ## Build the images sandward-agent and sandward-server
	for target in agent server; do \
	  docker build -f deploy/Dockerfile $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) \
	    --target $$target -t sandward-$$target . || exit; \
	done

wheels: build/wheels/.complete  ## Download what `make image` installs, so that it needs no network

build/wheels/.complete: requirements.txt pyproject.toml | $(BIN)/uv
	rm -rf $(@D) && mkdir -p $(@D)
	$(BIN)/python deploy/requirements.py > build/wanted.txt
	$(BIN)/pip wheel --quiet --wheel-dir $(@D) -r build/wanted.txt
	touch $@

dist: wheels  ## Put Sandward's wheel in dist/, beside all that it and its extras need
	rm -rf dist && mkdir dist && cp build/wheels/*.whl dist/
	$(BIN)/pip wheel --quiet --no-index --find-links dist --no-deps --wheel-dir dist .

test: test-setup  ## Run the tests, on real sandboxes
	TEST_OWNER=$$PPID $(BIN)/pytest -n 3 --dist worksteal -m "$(MARKS)" $(ARGS)

test-all:  ## The same and more, beside a private Docker engine and cluster, so that none is skipped; needs root
	tests/hosts/with-docker.sh $(MAKE) test test-install test-e2b test-frameworks test-launches test-kubernetes test-chaos \
	  MARKS= ARGS="--ignore tests/kubernetes" FAULTS=20 CONFORMANCE="$(CORE_CONFORMANCE)"

chaos:  ## Inject FAULTS faults (200) by SEED (1), and check what became of every call; needs root
	tests/hosts/with-docker.sh $(MAKE) test-chaos

test-chaos:
	$(BIN)/pytest tests/chaos

test-vm: setup  ## What needs a kernel with project quotas or cgroup v2, in a virtual machine
	tests/hosts/in-vm.sh $(BIN)/pytest -p no:cacheprovider --color=no tests/vm tests/sandbox/test_limits.py \
	  -k "not (docker or gvisor)" $(ARGS)

test-old-bubblewrap: test-setup  ## Isolation, limits, staging and images on bubblewrap 0.4.1 and 0.8, from Debian's archive
	tests/hosts/with-old-bubblewrap.sh "bullseye bookworm" $(BIN)/pytest -n 2 -k "not (docker or gvisor)" \
	  $(addprefix tests/sandbox/test_,isolation.py system.py limits.py) tests/policy/test_staging.py \
	  tests/images/test_roots.py $(ARGS)

test-install: dist  ## Install the wheel and a git URL offline, and use them
	$(BIN)/pytest -n 2 tests/install

test-kubernetes:  ## The conformance suite on pods; then, alone, the tests that kill a master
	tests/hosts/with-kubernetes.sh sh -c '\
	  $(BIN)/pytest -n 2 -m "not once" -k "kubernetes and not (ordinary or postgresql or test_replicas)" && \
	  $(BIN)/pytest tests/kubernetes/test_replicas.py'

test-launches: test-setup  ## The conformance suite again, on sandboxes that start cold, come from a pool or run an image
	TEST_LAUNCH=cold $(BIN)/pytest -n 2 $(CONFORMANCE) -m "not once" -k "process and not (docker or gvisor)"
	TEST_LAUNCH=pooled $(BIN)/pytest -n 2 $(CONFORMANCE) -m "not once" \
	  -k "(process and not (docker or gvisor)) or (docker and isolation)"
	TEST_LAUNCH=image $(BIN)/pytest -n 3 --dist worksteal $(CONFORMANCE) -m "not once" -k "image and not ordinary"
	TEST_LAUNCH=image-as-root $(BIN)/pytest -n 2 tests/sandbox/test_isolation.py -k "image and ordinary"

test-e2b: setup .tools/e2b/.installed  ## E2B's JavaScript SDK, and its Python SDK of a year before
	E2B_NODE_MODULES=$(CURDIR)/.tools/e2b/node_modules $(BIN)/pytest tests/e2b/javascript/suite.py
	@# Apart, as that SDK keeps its first proxy for every later call.
	PYTHONPATH=$(CURDIR)/.tools/e2b/python $(BIN)/pytest tests/e2b/test_code.py
	PYTHONPATH=$(CURDIR)/.tools/e2b/python $(BIN)/pytest -n 2 tests/e2b --ignore tests/e2b/test_code.py

.tools/e2b/.installed: | $(BIN)/uv
	@scripts/install-tools.sh npm
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $(@D)/python --no-deps \
	  e2b==2.9.0 e2b-code-interpreter==2.4.1 dockerfile-parse==2.0.1
	npm install --silent --prefix $(@D) e2b@2.62.1 @e2b/code-interpreter@2.9.1
	touch $@

# Inspect's suite needs the tests' Debian image, which `make test-all` makes. Of the pytest plugins that come with
# the frameworks, none is loaded.
test-frameworks: setup .tools/frameworks/.installed  ## The adapters: their types, examples and conformance suites
	$(BIN)/mypy --config-file tests/frameworks/mypy.ini
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .tools/frameworks/bin/pytest -p asyncio -p timeout -p xdist -n 2 --dist loadfile \
	  tests/frameworks $(ARGS)

.tools/frameworks/.installed: tests/frameworks/requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --compile-bytecode -r $<
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --no-deps --no-build-isolation --editable .
	touch $@

test-setup: setup .tools/synapse/.installed .tools/console/.installed
	@scripts/install-tools.sh --optional grpcurl promtool chromium
	@scripts/install-tools.sh top vim strace git curl cc python3-venv sqlite3 nginx pgbouncer \
	  busybox bash-static docker-registry skopeo umoci

.tools/synapse/.installed: tests/bots/synapse.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --compile-bytecode -r $<
	touch $@

bench: setup build/peers/.complete  ## Measure it beside its peers; with Docker too, if the engine has `make image`'s
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-console: setup  ## Time the web console's pages on a large installation
	@scripts/install-tools.sh chromium
	$(BIN)/python -m benchmarks.console

build/peers/.complete: | $(BIN)/uv
	@scripts/install-tools.sh npm socat rg curl
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)/swe-rex
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/swe-rex/bin/python swe-rex==1.4.0 aiohttp
	npm install --silent --prefix $(@D) @anthropic-ai/sandbox-runtime@0.0.78
	touch $@

lint: $(INSTALLED) lint-console  ## Style, types, layers, protos, and that gen/ is current
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports
	$(BIN)/python scripts/generate_stubs.py build/gen
	diff -r -x __pycache__ build/gen gen || { echo "gen/ is out of date: run make proto"; exit 1; }
	$(BIN)/buf lint
	$(BIN)/buf breaking protos --against $(BASELINE)

lint-console: $(INSTALLED) .tools/console/.installed  # Its types are the API's, by way of the OpenAPI document.
	$(NODE_BIN)/biome ci --colors=off --error-on-warnings
	mkdir -p build/console
	$(BIN)/python -c 'import json, sandward.gateway.openapi as api; print(json.dumps(api.openapi_document()))' \
	  > build/console/api.json
	$(NODE_BIN)/openapi-typescript build/console/api.json --properties-required-by-default -o build/console/api.d.ts
	$(NODE_BIN)/tsc -p tests/console

.tools/console/.installed: tests/console/package.json
	@scripts/install-tools.sh npm
	mkdir -p $(@D) && cp $< $(@D) && npm install --silent --no-package-lock --ignore-scripts --prefix $(@D)
	touch $@

format: $(INSTALLED) .tools/console/.installed
	$(NODE_BIN)/biome check --write --colors=off
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

proto: $(INSTALLED)  ## Compile protos/ into gen/
	$(BIN)/python scripts/generate_stubs.py

baseline: lint  ## At a release: record the contracts that later ones must keep
	$(BIN)/buf build protos --exclude-source-info --output $(BASELINE)

lock: $(BIN)/uv  ## Pin pyproject.toml's dependencies in requirements.txt, and the frameworks' for their tests
	$(BIN)/uv export --quiet --all-extras $(addprefix --no-extra ,$(FRAMEWORKS)) \
	  --no-emit-project --no-header --output-file requirements.txt
	$(BIN)/uv pip compile --quiet --python $(BIN)/python --no-header --no-annotate --no-emit-package sandward \
	  --constraint requirements.txt --output-file tests/frameworks/requirements.txt - <tests/frameworks/requirements.in

setup: $(INSTALLED)
	@scripts/install-tools.sh bwrap
	@# A sandbox sees the agent's code read-only, and would compile it at every start.
	@$(BIN)/python -m compileall -q agent_service master_service sandward gen

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "The pinned packages need Python 3.11 to 3.14: set PYTHON")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/install-tools.sh python3-venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

$(INSTALLED): requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	touch $@
