# One set of build flags, so that every target shares one build cache.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
ARCHITECTURES ?= amd64 arm64
SEED ?= $(shell date +%s)
FAULTS ?= 200
FUZZTIME ?= 30s
LDFLAGS = -X github.com/flotilla-dev/flotilla/pkg/telemetry/version.version=$(VERSION)

.PHONY: build test test-shared test-apart test-harness test-race test-race-unit test-argocd test-node chaos fuzz demo screenshot bench bench-scale generate verify lint image dist clean help

build: ## Build the programs into .bin
	go build -ldflags '$(LDFLAGS)' -o .bin/ ./cmd/...

test: ## Run the unit and end-to-end tests
	go test ./cmd/... ./pkg/... ./staging-apis/...
	go build -o .bin/ ./cmd/...
	FLOTILLA_BIN=$${FLOTILLA_BIN:-$(CURDIR)/.bin} $(MAKE) --no-print-directory --keep-going -j 2 test-shared test-apart test-harness

# The serial tests leave a core idle, so the longest of those with a hub of their own run beside them, in another process.
# These wait for much of their time, and so run two at once. The harness's own tests follow whichever half ends first.
# Go's test cache cannot see the programs and the chart that the tests under hack run.
APART = ^Test(Recovery|TheImageIs|OldAndNewHosts|AHubOfThe|AMemberThatCannotBeDialled|CLIRunsAHub|AnAgentFromJoin|Gates|TheFleetLivesInGit|TheRealScheduler|ReplicasOutlive)

test-shared:
	go test -count=1 -parallel 8 -timeout 30m -skip '$(APART)' ./hack/test/e2e

test-apart:
	go test -count=1 -parallel 2 -timeout 30m -run '$(APART)' ./hack/test/e2e

test-harness:
	go test -count=1 -p 1 $$(go list ./hack/... | grep -v /hack/test/e2e$$)

test-race-unit: ## Run the unit tests under the race detector, which needs a C compiler
	CGO_ENABLED=1 go test -race ./cmd/... ./pkg/... ./staging-apis/... ./hack/test/simulated

test-race: test-race-unit ## Run the unit tests, and the server in the end-to-end tests, under the race detector
	hack/test-race.sh

test-argocd: ## Have the real Argo CD sync a Bundle, and hand its applications over, as the manual says
	go test -count=1 -v ./hack/test/e2e -run '^TestArgoCD' -argocd

test-node: ## Install and use Flotilla on a real kubelet with containerd, in qemu; needs root
	go test -count=1 -v -timeout 60m ./hack/test/node -node

chaos: ## Throw FAULTS random faults, drawn from SEED, at a local fleet
	go test -count=1 -v -timeout 0 ./hack/test/e2e -run '^TestChaos' -chaos.seed=$(SEED) -chaos.faults=$(FAULTS)

# go test fuzzes one target at a time.
fuzz: ## Run each fuzz target for FUZZTIME
	@grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' cmd pkg staging-apis | while IFS=: read -r file target; do \
		(set -x; go test "./$${file%/*}" -run '^$$' -fuzz "^$${target#func }$$" -fuzztime $(FUZZTIME)) || exit; \
	done

demo: ## Deliver an example to a local fleet; DEMO_EXIT=1 exits once it is delivered
	@echo 'Building. The first time takes a few minutes.'
	@go build -o .bin/demo ./hack/demo
	@exec .bin/demo

screenshot: ## Take the README's picture of the demo's fleet
	go run ./hack/demo -screenshot docs/fleet.png

bench: ## Measure Flotilla against applying straight to the members; BENCH_FLAGS=-h lists the flags
	@go build -o .bin/bench ./hack/bench
	@exec .bin/bench $(BENCH_FLAGS)

bench-scale: ## Measure Flotilla with 1,000 or more simulated members; takes BENCH_FLAGS too
	@go build -o .bin/bench ./hack/bench
	@exec .bin/bench scale $(BENCH_FLAGS)

generate: ## Rewrite generated code, reference docs and plain manifests
	hack/generate.sh
	manifests=$$(hack/manifests.sh) && printf '%s\n' "$$manifests" >artifacts/install.yaml

verify: ## Fail if anything generated is stale
	hack/verify.sh
	hack/manifests.sh | diff -u artifacts/install.yaml -

lint: ## Run go vet and golangci-lint
	go vet ./...
	linter=$$(hack/tools.sh golangci-lint) && "$$linter" run

image: ## Build the image of server and agent into .dist/image; IMAGE=REPOSITORY pushes it too
	go run ./hack/tools/image -version '$(VERSION)' -architectures '$(ARCHITECTURES)' -push '$(IMAGE)'

dist: ## Build an archive for each of PLATFORMS, and checksums, into .dist
	hack/dist.sh '$(VERSION)' '$(LDFLAGS)' $(PLATFORMS)

clean: ## Remove what was built
	rm -rf .bin .dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
