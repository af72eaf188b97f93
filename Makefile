# Without root, sbx installs for this user alone.
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)

.PHONY: build demo test test-units test-manual soak overshoot fuzz race engines lint bench dist install

build:
	CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o bin/sbx ./cmd/sbx

demo: build
	@scripts/demo

# With the flags that sbx is built with, these compile much less a second time.
# Two SDKs that only a test imports are nearly half of a first compile, so they go unoptimised.
lint test: export GOFLAGS := $(shell go env GOFLAGS) -trimpath $(foreach sdk,openai anthropics,'-gcflags=github.com/$(sdk)/...=-N -l -dwarf=false')

# The end-to-end tests isolate themselves, after they have built sbx. Vetting is left to `make lint`.
test:
	scripts/with-tools test $(MAKE) --no-print-directory --jobs 2 --output-sync test-units test-manual
	scripts/with-tools test go test -vet=off -count=1 -parallel 4 -timeout 15m ./e2e
	scripts/with-tools test go run ./e2e/engines

# Two parts of `make test`, which installs their tools. Each would leave a core idle.
test-units:
	go build -o bin/isolate ./e2e/isolate
	go test -vet=off -count=1 -exec '$(CURDIR)/bin/isolate' $$(go list ./... | grep -vx 'sbx/e2e\(/manual\)\?')

test-manual:
	go test -vet=off -count=1 -parallel 4 ./e2e/manual

# Runs the promise tests on every engine, and writes their table into docs/engines.md.
engines:
	scripts/with-tools test go run ./e2e/engines -write

# The spend cap's trials in full. `make test` runs the first few.
overshoot:
	scripts/with-tools test go test -count=1 -parallel 4 -timeout 60m -v -run TestPromiseCappedInEveryTrial ./e2e -trials 1000

# Runs each fuzz target for FUZZTIME. ONLY may be a pattern for their names.
FUZZTIME ?= 2m
fuzz:
	scripts/fuzz $(FUZZTIME) '$(ONLY)'

# The tests under the race detector, which needs a C compiler. ONLY may be a pattern for their names.
race:
	go build -o bin/isolate ./e2e/isolate
	scripts/with-tools test go test -race -tags netgo,osusergo -count=1 -timeout 1h -run '$(ONLY)' -exec '$(CURDIR)/bin/isolate' $$(go list ./... | grep -v '^sbx/e2e')
	scripts/with-tools test scripts/race '$(ONLY)'

# The soak in full. `make test` runs it small. SOAK may give other flags, such as -seed 2.
soak:
	scripts/with-tools test go test -count=1 -parallel 4 -timeout 60m -v -run TestSoak ./e2e -steps 10000 -sandboxes 50 -kills 500 -fills 60 $(SOAK)

# For arm64 it is enough that the code compiles, which is quicker unoptimised.
lint:
	scripts/with-tools lint golangci-lint run ./...
	cd examples/slugify && ../../scripts/with-tools lint golangci-lint run ./...
	go vet ./...
	GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o /dev/null ./cmd/sbx
	GOOS=darwin go vet ./cmd/sbx

# ONLY may name some of the parts in e2e/bench/main.go.
bench: build
	scripts/with-tools bench go run ./e2e/bench bin/sbx $(ONLY)

# Archives, Debian packages and their checksums, in dist/. ARCHES may name fewer.
dist:
	packaging/dist $(ARCHES)

install: build
	install -D -m 755 bin/sbx '$(DESTDIR)$(PREFIX)/bin/sbx'
