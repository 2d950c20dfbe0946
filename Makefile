CADDY_VERSION  := v2.11.9
XCADDY_VERSION := v0.4.5
LINT_VERSION   := 2.12.2
NFPM_VERSION   := v2.48.0
MODULE         := github.com/ccguard/ccguard

VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 1m
SOAKTIME ?= 10m
ARCHES   ?= $(or $(GOARCH),amd64 arm64)
BENCH    ?= $(patsubst internal/tests/bench/%/main.go,%,$(wildcard internal/tests/bench/*/main.go))

# Compiling Caddy takes minutes for each set of flags, so everything here uses
# the set that xcaddy does. Only the race detector needs another.
TAGS := nobadger,nomysql,nopgx
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=$(TAGS)
export PATH := $(PATH):$(CURDIR)/bin

LDFLAGS := -s -w -X $(MODULE)/internal/tools/cli.version=$(VERSION)
XCADDY  := bin/tools/xcaddy-$(XCADDY_VERSION)
LINT    := bin/tools/golangci-lint-$(LINT_VERSION)
APPS    := internal/tests/drill/apps
NFPM    := bin/tools/nfpm-$(NFPM_VERSION)

.PHONY: build run test test-programs test-gateway lint bench fuzz drill drill-apps drill-fleet soak dist clean
# Go knows best what is out of date.
.PHONY: bin/ccguard bin/caddy bin/test/ccguard bin/test/caddy

build: bin/ccguard bin/caddy

# The test builds differ only in obeying the tests' clock.
bin/test/ccguard bin/test/caddy: BUILD_TAGS := ,testclock

bin/ccguard bin/test/ccguard:
	go build -tags $(TAGS)$(BUILD_TAGS) -ldflags '$(LDFLAGS)' -o $@ ./cmd/ccguard

bin/caddy bin/test/caddy: $(XCADDY)
	XCADDY_GO_BUILD_FLAGS="-tags $(TAGS)$(BUILD_TAGS) -ldflags '$(LDFLAGS)'" \
		$(XCADDY) build $(CADDY_VERSION) --with $(MODULE)@v0.0.0=. --output $@

$(XCADDY):
	GOOS= GOARCH= GOBIN=$(CURDIR)/$(@D) go install github.com/caddyserver/xcaddy/cmd/xcaddy@$(XCADDY_VERSION)
	mv $(@D)/xcaddy $@

# Compiling the linter takes three minutes on two cores; conda-forge has it built.
$(LINT):
ifneq ($(shell command -v micromamba),)
	micromamba create --quiet --yes --prefix $(CURDIR)/$@.env --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION)
	ln -sf $(@F).env/bin/golangci-lint $@
else
	GOBIN=$(CURDIR)/$(@D) go install -ldflags '-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
	mv $(@D)/golangci-lint $@
endif

run: bin/caddy
	go build -o bin/demo ./internal/tests/demo
	@CCGUARD_BIN=$(CURDIR)/bin exec bin/demo

# Tests that count allocations or bytes cannot run under the race detector, so
# their packages run once more without it.
UNRACED = $(sort $(dir $(shell grep -rl --include='*_test.go' --exclude-dir=bench '^//go:build.*!race' .)))
STRICT  = go run ./internal/tests/testbed/strict

test-programs:
	.ci/install envoy nginx traefik haproxy apache2 php-fpm redis-server chromium firefox-esr lynx curl promtool git pip rclone skopeo

test: test-programs bin/test/ccguard bin/test/caddy
	CGO_ENABLED=1 $(STRICT) -timeout 20m -race -parallel 4 ./...
	$(if $(UNRACED),$(STRICT) -timeout 20m $(UNRACED))

# Apart from `test`, since building Envoy Gateway is slow. It needs Linux, with user namespaces.
test-gateway: export CCGUARD_BIN := $(CURDIR)/bin
test-gateway: bin/ccguard
	.ci/install envoy redis-server etcd kube-apiserver
	internal/tests/gateway/install
	$(STRICT) ./internal/tests/gateway -gateway
	go run ./internal/tests/drill/fleet -gateway

lint: $(LINT)
	go vet ./...
	go vet -tags $(TAGS),testclock ./internal/node/clock
	go -C internal/tests/bench vet ./...
	$(LINT) run --build-tags $(TAGS) ./...
	cd internal/tests/bench && ../../../$(LINT) run --build-tags $(TAGS) ./...

bench drill drill-apps drill-fleet soak: export CCGUARD_BIN := $(CURDIR)/bin

# Here and in drill, a part that fails does not keep the next from running.
bench: build
	.ci/install envoy nginx redis-server goaccess wrk
	@status=0; for name in $(BENCH); do echo "== $$name"; go -C internal/tests/bench run ./$$name || status=1; done; exit $$status

drill: build bin/apps/installed
	.ci/install envoy nginx traefik redis-server
	status=0; for part in $(APPS) internal/tests/drill/fleet 'internal/tests/drill $(DRILL)'; do go run ./$$part || status=1; done; exit $$status

drill-fleet: bin/ccguard
	.ci/install envoy redis-server
	go run ./internal/tests/drill/fleet

drill-apps: build bin/apps/installed
	.ci/install envoy nginx
	go run ./$(APPS)

bin/apps/installed: $(APPS)/install $(APPS)/testdata/python/requirements.txt $(APPS)/testdata/react/package-lock.json
	.ci/install git pip npm
	$(APPS)/install

soak: build
	.ci/install envoy promtool
	go test -count=1 -v -timeout 0 -run '^TestSoak' ./internal/tests/e2e -soak $(SOAKTIME)

fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' --exclude-dir=bench '^func Fuzz' .); do \
		for target in $$(grep -o '^func Fuzz[A-Za-z0-9_]*' $$file | cut -c6-); do \
			echo "== $$target"; \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x $$(dirname $$file); \
		done; \
	done

dist: $(NFPM)
	.ci/install umoci
	VERSION='$(VERSION)' LDFLAGS='$(LDFLAGS)' NFPM=$(NFPM) deploy/build $(ARCHES)

# Apart from `test`, since it needs root on Linux, for runc. It installs the package in a container only.
.PHONY: test-dist
test-dist: ARCHES = $(shell go env GOHOSTARCH)
test-dist: dist
	.ci/install envoy redis-server runc rpm skopeo systemctl helm docker-compose etcd kube-apiserver
	internal/tests/gateway/install crds
	ln -sf $(NFPM:bin/%=%) bin/nfpm
	$(STRICT) $(if $(filter 0,$(shell id -u)),,-exec 'sudo --preserve-env=PATH,ENVOY') -timeout 20m ./internal/tests/dist -dist

$(NFPM):
	GOOS= GOARCH= GOBIN=$(CURDIR)/$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv $(@D)/nfpm $@

clean:
	rm -rf bin dist
