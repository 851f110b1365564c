# The lab provisions Helm. To use another: make lint HELM=helm
HELM ?= $$(cargo run -q -p drover-lab --example tools)/helm
GENERATED := crds charts/drover/files/crds deploy/drover.yaml

.PHONY: help demo test lint generate

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Run a job on a local cluster, kill a node, show the recovery (KEEP=1 leaves it up)
	cargo run -q -p drover-lab --example demo -- $(if $(KEEP),--keep)

test: ## Run all tests
	cargo test --workspace --locked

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
