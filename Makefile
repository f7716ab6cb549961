SHELL := bash
.SHELLFLAGS := -euo pipefail -c
BREAKFIX := $(or $(CARGO_TARGET_DIR),target)/debug/breakfix
DIST := $(abspath $(or $(CARGO_TARGET_DIR),target))/dist/breakfix
# Everything is built one way, so that nothing is compiled twice. The demo leaves out the autoscaler.
FLAGS := --locked --all-features
# Installs what is missing, and puts it on PATH for the rest of the recipe's line.
TOOLS := tools=$$(hack/setup) && eval "$$tools"
HELM := tools=$$(hack/setup helm) && eval "$$tools"
PYTHON_BIN := bin=$$(hack/setup-python-package) && "$$bin"
API_SERVER := tools=$$(hack/setup api-server) && eval "$$tools"
WITH_API_SERVER := $(API_SERVER) && hack/with-api-server $(BREAKFIX)
# The benchmarks measure the binary that is published. Their own code mostly waits, and is not optimised.
BENCH := env BREAKFIX_BINARY=$(DIST) cargo bench $(FLAGS) --profile dev

.NOTPARALLEL:
.PHONY: validate bench bench-size bench-diagnose bench-at-once soak demo test test-full test-pure test-python test-api test-api-oldest test-cgroup-v2 test-sample test-kind test-reference
.PHONY: lint lint-format lint-clippy lint-generated lint-chart lint-workflows lint-python build dist generate

# The tools are installed during the build, most of which uses one core. An incremental build is slower from cold.
demo:
	hack/setup >/dev/null & CARGO_INCREMENTAL=0 cargo build --locked; wait $$!
	@$(BREAKFIX) doctor
	@$(BREAKFIX) up
	@$(BREAKFIX) eval --agent reference --fail-under 1 --parallel 2 --scenario oom-killed --scenario crash-loop --scenario node-not-ready
	@printf '%s\n' '' \
	  'To connect an agent, run this and leave it running:' \
	  '  $(BREAKFIX) connect --agent --context kind-breakfix' \
	  'Then start an episode, and go on as docs/api.md says:' \
	  "  curl localhost:8000/v1/episodes -d '{\"scenario\": \"oom-killed\"}'" \
	  'When you are done:' \
	  '  $(BREAKFIX) down'

# Each part runs even if an earlier one failed, and make fails at the end.
test:
	$(MAKE) --keep-going lint test-pure test-python test-api test-sample

test-full:
	$(MAKE) --keep-going lint test-pure test-python test-api test-api-oldest test-cgroup-v2 test-kind

test-pure:
	$(HELM) && cargo test $(FLAGS) --no-fail-fast --lib --test chart --test cli --test compatibility --test layers --test proxy

test-python:
	$(PYTHON_BIN)/pytest --quiet clients/python/tests --ignore clients/python/tests/on_kind
	export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=hack/offline-kind/node/usr/local/lib && $(PYTHON_BIN)/pytest --quiet tests/offline_kind

test-api: build
	hack/setup-autoscaler-tools >/dev/null
	cargo test $(FLAGS) --no-run --test api
	$(WITH_API_SERVER) cargo test $(FLAGS) --test api -- --test-threads 8

# The oldest Kubernetes that the chart allows must take its admission policies and its CRDs.
test-api-oldest:
	KUBERNETES_VERSION=1.30 $(MAKE) test-api

# The helper on a kernel with cgroup v2, under qemu.
test-cgroup-v2: build
	guest=$$(hack/setup-guest) && bin=$$(hack/setup-python-package) && export GUEST=$$guest BREAKFIX=$(BREAKFIX) && \
	  export PYTHONDONTWRITEBYTECODE=1 && $(WITH_API_SERVER) "$$bin/pytest" --quiet tests/cgroup_v2

# The tests that tests/sample.txt names. All is built first, since pods start slowly beside a compiler.
test-sample: build
	cargo test $(FLAGS) --no-run --test kind --test installation --test shop
	cargo build $(FLAGS) --examples
	$(TOOLS) && hack/with-cluster $(BREAKFIX) hack/test-on-kind $(BREAKFIX) sample

# BREAKFIX_RELEASED may name the last release's binary, which is otherwise built from history.
test-kind: build
	cargo test $(FLAGS) --no-run --test kind --test installation --test shop --test upgrade
	cargo build $(FLAGS) --examples
	$(TOOLS) && hack/with-cluster $(BREAKFIX) hack/test-on-kind $(BREAKFIX) all

# The tests against other projects' fixtures, which are not in the repository.
test-reference: build
	cargo test $(FLAGS) --lib -- --ignored
	cargo test $(FLAGS) --no-run --test api
	$(WITH_API_SERVER) cargo test $(FLAGS) --test api -- --ignored

# Every scenario's proof, with its reference repair on three seeds.
validate: build
	$(TOOLS) && hack/with-cluster $(BREAKFIX) $(BREAKFIX) scenarios validate --context kind-breakfix-test --seeds 3

# The part of the benchmark that needs no cluster.
bench-size: dist
	$(BENCH) --bench size

# The part that needs only an API server.
bench-diagnose: dist
	$(BENCH) --no-run --bench diagnose
	$(API_SERVER) && hack/with-api-server $(DIST) $(BENCH) --bench diagnose

# Many episodes at once, with a stand-in for the kubelets.
bench-at-once: dist
	$(API_SERVER) && EPISODES_MAX=10000 hack/with-api-server $(DIST) python3 benches/at_once.py

bench: bench-size bench-diagnose
bench: BENCHES := --bench episodes --bench faults --bench autoscaler
soak: BENCHES := --bench soak --bench kills
bench soak: dist
	$(BENCH) --no-run $(BENCHES)
	$(TOOLS) && hack/with-cluster $(DIST) $(BENCH) $(BENCHES)

lint: lint-format lint-clippy lint-generated lint-chart lint-workflows lint-python

lint-format:
	cargo fmt --check

lint-clippy:
	cargo clippy $(FLAGS) --all-targets -- -D warnings
	cargo clippy --locked -- -D warnings

lint-generated: build
	$(BREAKFIX) generate --check .

lint-chart:
	$(HELM) && helm lint --strict charts/breakfix && helm lint --strict charts/breakfix -f tests/installation/all-values.yaml
	$(HELM) && helm lint --strict charts/breakfix -f tests/fixtures/released/0.1.0/chart/every-value.yaml

lint-workflows lint-python:
	hack/$@

build:
	cargo build $(FLAGS)

dist:
	cargo build $(FLAGS) --profile dist --bin breakfix

# The chart is embedded, so the binary is built again with the new CRDs.
generate: build
	$(BREAKFIX) generate .
	$(PYTHON_BIN)/python clients/python/generate.py
	cargo build $(FLAGS)
