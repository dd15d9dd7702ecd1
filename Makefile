# Each target installs what it needs. docs/contributing.md describes them.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
PREFIX ?= $(HOME)/.local
export TENON_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tenon-dev
export PATH := $(TENON_TOOLS)/tests/bin:$(PATH)

GUESTS := --manifest-path plugins/Cargo.toml --target-dir $(TARGET)
WASM := $(GUESTS) --target wasm32-wasip2 --profile wasm-dev
ENGINE := --manifest-path plugins/engine/Cargo.toml --target-dir $(TARGET) --target wasm32-wasip2 --profile engine
# `make plugins P="tool-fs tool-bash"` builds only those.
PLUGINS := $(if $(P),$(addprefix -p tenon-,$(P)),--workspace --keep-going)
# Only the plugin crates that have unit tests are also built natively.
UNIT_TESTED = $(shell for crate in $(filter-out plugins/templates/%,$(wildcard plugins/*/Cargo.toml plugins/*/*/Cargo.toml)); do \
	grep -rqF '[test]' $$(dirname $$crate) && grep -m1 '^name' $$crate | cut -d'"' -f2; done)
# Runs a command in a network namespace that has only loopback.
OFFLINE := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -

.PHONY: build plugins demo test lint format release install dist bench bench-peers wasm-target test-tools

# Host builds take the whole workspace: any other choice of packages has other features, and would
# compile wasmtime again.
build: plugins
	cargo build --workspace

plugins: wasm-target $(if $(P),,node engine)
	cargo build $(WASM) $(PLUGINS)

.PHONY: engine
engine: wasm-target
	cargo build $(ENGINE)
	@cd $(TARGET)/wasm32-wasip2 && mkdir -p wasm-dev && \
		{ cmp -s engine/js_engine.wasm wasm-dev/js_engine.wasm || cp engine/js_engine.wasm wasm-dev; }

# It leaves out the web client, and so needs no Node.js.
demo: engine
	cargo build $(WASM) --workspace --exclude tenon-web-assets
	cargo build --workspace
	@tests/demo/run.sh $(TARGET)/debug/tenon

test: test-tools build
	cargo test $(GUESTS) $(addprefix -p ,$(UNIT_TESTED)) --no-fail-fast
	cargo test --workspace --no-fail-fast
	npm --prefix web test

# Imports the logs that dsh recorded in DSH_LOGS/*/, and compares the order of events on the same replies.
.PHONY: dsh-logs crashes
dsh-logs: build
	DSH_LOGS=$(abspath $(DSH_LOGS)) cargo test --workspace --test dsh_logs -- --ignored --nocapture

# The long form of the test that kills tenon at random points.
crashes: build
	KILLS=$(or $(KILLS),500) cargo test --workspace --test session_crashes survive_kills -- --nocapture

# 200 sessions for 20 minutes. SESSIONS, MINUTES, PAUSE_MS and SEED change it.
.PHONY: soak
soak: build
	cargo test --workspace --test soak -- --ignored --nocapture

lint: wasm-target test-tools node
	@{ cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
	cargo fmt --all --check
	cargo fmt --all --check --manifest-path plugins/Cargo.toml
	cargo fmt --check --manifest-path plugins/engine/Cargo.toml
	cargo clippy $(WASM) --workspace -- -D warnings
	cargo clippy $(ENGINE) -- -D warnings
	cargo clippy --workspace --all-targets -- -D warnings
	shellcheck .ci/run $$(git ls-files '*.sh')
	tests/lint-kit.sh
	tests/lint-clients.sh
	npm --prefix web run lint

format:
	cargo fmt --all
	cargo fmt --all --manifest-path plugins/Cargo.toml
	npm --prefix web run format
	cargo fmt --manifest-path plugins/engine/Cargo.toml

release: wasm-target node
	cargo build --release --workspace --locked

install: release
	install -d $(DESTDIR)$(PREFIX)/bin
	install $(TARGET)/release/tenon $(DESTDIR)$(PREFIX)/bin/tenon

dist: NAME = tenon-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell rustc --print host-tuple)
dist: release
	mkdir -p $(TARGET)/dist/$(NAME)
	cp $(TARGET)/release/tenon README.md LICENSE $(TARGET)/dist/$(NAME)
	tar -czf $(TARGET)/dist/$(NAME).tar.gz -C $(TARGET)/dist $(NAME)
	@echo $(TARGET)/dist/$(NAME).tar.gz

# `make bench ARGS="--only read --runs 1"`
bench: release bench-guest
	$(TARGET)/release/bench $(TARGET)/release/tenon $(ARGS)

bench-peers: release bench-guest
	tests/install.sh peers
	PATH="$(TENON_TOOLS)/peers/bin:$$PATH" $(OFFLINE) $(TARGET)/release/bench $(TARGET)/release/tenon --peers dsh,codex,pi $(ARGS)

.PHONY: bench-guest
bench-guest: wasm-target
	cargo build $(WASM) -p tenon-test-filler

wasm-target:
	@command -v cargo >/dev/null || { echo "Rust is missing: install it from https://rustup.rs" >&2; exit 1; }
	@command -v $(firstword $(CC)) >/dev/null || { echo "A C compiler is missing: install build-essential, or run xcode-select --install" >&2; exit 1; }
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2 || \
		{ echo "Rust's wasm32-wasip2 target is missing: install Rust from https://rustup.rs" >&2; exit 1; }

.PHONY: node
node:
	@command -v npm >/dev/null || { echo "npm is missing: install Node.js 26 or newer from https://nodejs.org" >&2; exit 1; }

test-tools:
	@tests/install.sh tests
