#!/usr/bin/env bash
# Lints the Python package, and the clients that the protocols are tested with.
set -euo pipefail
cd "$(dirname "$0")/.."
modules=${TENON_TOOLS:?run this through make}/tests/npm/acp-node/node_modules

ruff check --no-cache --quiet --config python/pyproject.toml python tests/clients
ruff format --no-cache --quiet --check --config python/pyproject.toml python tests/clients
mypy --strict --no-error-summary --cache-dir /dev/null --python-executable "$(command -v dsh-python-0.2)" \
    --python-version 3.10 --follow-untyped-imports python/src python/tests tests/clients

# The script finds its packages under NODE_PATH, which tsc does not know.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ln -s "$modules" "$scratch/node_modules"
cp tests/clients/acp.cjs "$scratch"
cd "$scratch"
tsc --noEmit --strict --allowJs --checkJs --skipLibCheck --resolveJsonModule --types node --target esnext --module nodenext acp.cjs
