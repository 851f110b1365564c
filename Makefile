EXAMPLES := $${CARGO_TARGET_DIR:-target}/debug/examples
# `cargo run` would build the lab by itself, and so compile kube again with other features.
lab_example = cargo build -q --workspace --locked --example $(1) && "$(EXAMPLES)/$(1)"
# The lab provisions these. To use others: make lint HELM=helm CARGO_DENY=cargo-deny
HELM ?= $$($(call lab_example,tools))/helm
CARGO_DENY ?= $$($(call lab_example,tools) cargo-deny)
CHECKERS ?= $$(dirname "$$($(call lab_example,tools) biome)")
GENERATED := crds charts/drover/files deploy/drover.yaml

SEEDS ?= 2000
# The seeds run many times as fast when these are optimised, which takes far less time than a release build.
OPTIMISE_SIM := $(foreach crate,core invariants sim,--config profile.dev.package.drover-$(crate).opt-level=2)
# Scenarios mostly wait, so more of them run at a time than there are cores.
THREADS ?= 6
# Tests that need real nodes or a network namespace are marked `ignore`. They run where the lab says that they can,
# and always with CI set, so that there they fail rather than go missing.
INCLUDE_IGNORED = $$(if [ -n "$$CI" ] || { $(call lab_example,tools) real-nodes; }; then echo --include-ignored; \
	else echo "Skipping the tests that are listed as ignored below." >&2; fi)

.PHONY: help programs image dist demo screenshot test sim soak fuzz jobspecs bench bench-planner lint generate

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

RELEASE := $${CARGO_TARGET_DIR:-target}/release
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE ?= drover:$(VERSION)
# A directory that has the static programs already. Without it, they are built.
PROGRAMS ?=

# `cargo rustc` links only the program statically. Procedural macros cannot be built that way.
programs:
	$(if $(PROGRAMS),,set -e; for program in drover drover-task; do \
		cargo rustc --release --locked --bin $$program -- -C target-feature=+crt-static; done)

image: programs ## Build OUT/drover-image.tar, an OCI archive, with no Docker (options: IMAGE=name:tag OUT=dist)
	deploy/image.sh "$(or $(PROGRAMS),$(RELEASE))" "$(IMAGE)" "$(or $(OUT),dist)/drover-image.tar"

dist: image ## The same, and beside it the packaged chart and an archive of the static program
	HELM="$(HELM)" deploy/dist.sh "$(or $(PROGRAMS),$(RELEASE))" "$(IMAGE)" "$(or $(OUT),dist)"

demo: ## Run a job on a local cluster, kill a node, show the recovery (options: KEEP=1 LEASE=8 KILL_LEADER=1)
	$(call lab_example,demo) \
		$(if $(KEEP),--keep) $(if $(LEASE),--lease $(LEASE)) $(if $(KILL_LEADER),--kill-leader)

screenshot: ## Take the README's picture of the web page, after the demo's failover
	$(call lab_example,demo) --screenshot docs/web-page.png

test: ## Run all tests
	cargo test --workspace --locked --lib
	$(MAKE) sim
	cargo test --workspace --locked --test '*' -- --test-threads $(THREADS) $(INCLUDE_IGNORED)
	cargo test --workspace --locked --doc

sim: ## Run the simulation over SEEDS seeds from FIRST on, or replay one with SEED=n
	cargo build --workspace --locked --example seeds $(OPTIMISE_SIM)
	"$(EXAMPLES)/seeds" --seeds $(SEEDS) $(if $(FIRST),--first $(FIRST)) $(if $(SEED),--replay $(SEED))

bench-planner: ## Time the planner on 5,000 nodes and 150,000 instances (options: ONLY=spread,tenfold RUNS=3 OUT=file.json)
	cargo build --release --workspace --locked --example planner
	"$${CARGO_TARGET_DIR:-target}/release/examples/planner" --runs $(or $(RUNS),3) $(if $(ONLY),--only $(ONLY)) \
		--out "$(or $(OUT),$${CARGO_TARGET_DIR:-target}/planner.json)"

soak: ## Run 100,000 seeds, the fault scenarios at full length, and random faults on the lab
	$(MAKE) sim SEEDS=100000
	DROVER_SOAK=1 cargo test --workspace --locked --test scenarios -- --test-threads $(THREADS) $(INCLUDE_IGNORED) \
		--show-output incidents:: soak::

FUZZ ?= job_file expression values
FUZZ_SECONDS ?= 60
fuzz: ## Run each of the FUZZ targets for FUZZ_SECONDS (needs: cargo install cargo-fuzz)
	set -e; for target in $(FUZZ); do \
		mkdir -p .fuzz/corpus/$$target; \
		cargo fuzz run --fuzz-dir .fuzz --sanitizer none $$target \
			.fuzz/corpus/$$target .fuzz/seeds/$$target -- -dict=.fuzz/words.dict -timeout=20 -max_total_time=$(FUZZ_SECONDS); \
	done

jobspecs: ## Import each Nomad job file under DIR, check the results against Nomad and an API server, print the tally
	DROVER_JOBSPECS="$(or $(DIR),$(error name a folder: make jobspecs DIR=path))" \
		cargo test --workspace --locked --test scenarios -- --nocapture importing::tally

bench: $(if $(DROVER),,programs) ## Measure Drover and its peers, and rewrite docs/performance.md (options: ONLY=rate,scale RUNS=n DROVER=file OUT=dir)
	cargo build --release --locked --package drover-lab --example bench
	"$(RELEASE)/examples/bench" --drover "$(or $(DROVER),$(RELEASE)/drover)" \
		$(if $(ONLY),--only $(ONLY)) $(if $(RUNS),--runs $(RUNS)) $(if $(OUT),--out "$(OUT)") $(BENCH_FLAGS)

lint: ## Check formatting, lints, dependencies, the chart, and that generated files are current
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	@# The product alone, without the features that the tests' dependencies turn on.
	cargo check --locked
	"$(CARGO_DENY)" --workspace --locked check licenses sources bans
	set -e; PATH="$(CHECKERS):$$PATH"; biome ci --error-on-warnings; shellcheck .ci/run deploy/*.sh; actionlint .github/workflows/*
	"$(HELM)" lint --strict charts/drover
	@set -e; fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	HELM="$(HELM)" deploy/generate.sh "$$fresh"; \
	for path in $(GENERATED); do \
		diff -ru "$$path" "$$fresh/$$path" || { echo "$$path is stale: run make generate" >&2; exit 1; }; \
	done

generate: ## Regenerate the CRDs, the chart's copies of them and of the alerts, and deploy/drover.yaml
	HELM="$(HELM)" deploy/generate.sh .
