SHELL := bash
.SHELLFLAGS := -euo pipefail -c
BREAKFIX := $(or $(CARGO_TARGET_DIR),target)/debug/breakfix
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release/breakfix
# Installs what is missing, and puts it on PATH for the rest of the recipe's line.
TOOLS := tools=$$(hack/setup) && eval "$$tools"

.PHONY: validate bench bench-size soak demo test test-full test-api test-reference test-on-cluster lint build generate

demo: build
	@hack/setup >/dev/null
	@$(BREAKFIX) up
	@$(BREAKFIX) eval --agent reference --fail-under 1 --scenario oom-killed --scenario crash-loop --scenario node-not-ready
	@printf '%s\n' '' \
	  'To connect an agent, run this and leave it running:' \
	  '  $(BREAKFIX) connect --agent --context kind-breakfix' \
	  'Then start an episode, and go on as docs/api.md says:' \
	  "  curl localhost:8000/v1/episodes -d '{\"scenario\": \"oom-killed\"}'" \
	  'When you are done:' \
	  '  $(BREAKFIX) down'

test: lint
	$(TOOLS) && cargo test --locked --lib --test chart --test cli --test compatibility --test layers --test proxy
	$(MAKE) test-api
	cargo test --locked --no-run --test kind --test installation
	cargo build --locked --examples
	$(TOOLS) && hack/with-cluster $(BREAKFIX) make test-on-cluster

test-api: build
	cargo test --locked --no-run --test api
	tools=$$(hack/setup api-server) && eval "$$tools" && hack/with-api-server $(BREAKFIX) cargo test --locked --test api -- --test-threads 4

# The second binary kills and reinstalls the server, so its tests run last, and one at a time.
test-on-cluster:
	cargo test --locked --test kind -- --test-threads 3
	cargo test --locked --test installation -- --test-threads 1

# Also real nginx, Redis and PostgreSQL, and an upgrade from the last release.
# BREAKFIX_RELEASED may name that release's binary, which is otherwise built from history.
test-full: test
	cargo test --locked --no-run --test shop --test upgrade
	$(TOOLS) && hack/shop-image/build && hack/with-cluster $(BREAKFIX) cargo test --locked --test shop -- --test-threads 2
	released=$${BREAKFIX_RELEASED:-$$(hack/build-released)} && $(TOOLS) && \
	  BREAKFIX_RELEASED=$$released hack/with-cluster $(BREAKFIX) cargo test --locked --test upgrade

# The tests against other projects' fixtures, which are not in the repository.
test-reference: build
	cargo test --locked --lib -- --ignored
	cargo test --locked --no-run --test kind
	$(TOOLS) && hack/with-cluster $(BREAKFIX) cargo test --locked --test kind -- --ignored

# Every scenario's proof, with its reference repair on three seeds.
validate: build
	$(TOOLS) && hack/with-cluster $(BREAKFIX) $(BREAKFIX) scenarios validate --context kind-breakfix-test --seeds 3

# The part of the benchmark that needs no cluster.
bench-size:
	cargo bench --locked --bench size

bench: bench-size
bench: BENCH := episodes
soak: BENCH := soak
bench soak:
	cargo bench --locked --no-run --bench $(BENCH)
	$(TOOLS) && hack/with-cluster $(RELEASE) cargo bench --locked --bench $(BENCH)

lint: build
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	$(BREAKFIX) generate --check .
	$(TOOLS) && helm lint --strict charts/breakfix && helm lint --strict charts/breakfix -f tests/installation/all-values.yaml
	$(TOOLS) && helm lint --strict charts/breakfix -f tests/fixtures/released/0.1.0/chart/every-value.yaml
	hack/lint-workflows
	hack/lint-python

build:
	cargo build --locked

# The chart is embedded, so the binary is built again with the new CRDs.
generate: build
	$(BREAKFIX) generate .
	cargo build --locked
