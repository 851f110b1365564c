# The lab provisions Helm. To use another: make lint HELM=helm
HELM ?= $$(cargo run -q -p drover-lab --example tools)/helm
GENERATED := crds charts/drover/files/crds deploy/drover.yaml

SEEDS ?= 2000
# Scenarios mostly wait, so more of them run at a time than there are cores.
THREADS ?= 6

.PHONY: help demo test sim soak lint generate

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Run a job on a local cluster, kill a node, show the recovery (options: KEEP=1 LEASE=8 KILL_LEADER=1)
	cargo run -q -p drover-lab --example demo -- \
		$(if $(KEEP),--keep) $(if $(LEASE),--lease $(LEASE)) $(if $(KILL_LEADER),--kill-leader)

test: ## Run all tests
	DROVER_SEEDS=$(SEEDS) cargo test --workspace --locked -- --test-threads $(THREADS)

sim: ## Run the simulation over SEEDS seeds, or replay one with SEED=n
	DROVER_SEEDS=$(SEEDS) $(if $(SEED),DROVER_SEED=$(SEED)) cargo test --locked --lib $(OPTIMIZED) sim::chaos::any_seed

soak: ## Run 100,000 seeds, the fault scenarios at full length, and random faults on the lab
	$(MAKE) sim SEEDS=100000 CARGO_INCREMENTAL=0 \
		OPTIMIZED='--config profile.dev.package.drover.opt-level=2 --config profile.dev.package.drover.debug=0'
	DROVER_SOAK=1 cargo test --locked --test scenarios -- --test-threads $(THREADS) --show-output incidents:: soak::

lint: ## Check formatting, lints, the chart, and that generated files are current
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	@# The product alone, without the features that the tests' dependencies turn on.
	cargo check --locked
	"$(HELM)" lint --strict charts/drover
	@set -e; fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	HELM="$(HELM)" deploy/generate.sh "$$fresh"; \
	for path in $(GENERATED); do \
		diff -ru "$$path" "$$fresh/$$path" || { echo "$$path is stale: run make generate" >&2; exit 1; }; \
	done

generate: ## Regenerate the CRDs, the chart's copies of them and deploy/drover.yaml
	HELM="$(HELM)" deploy/generate.sh .
