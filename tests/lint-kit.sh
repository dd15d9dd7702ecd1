#!/usr/bin/env bash
# Lints what is outside both cargo workspaces: the Python and JavaScript layers, the templates and the examples.
set -euo pipefail
cd "$(dirname "$0")/.."
layer=plugins/sdk-script
python=("$layer/python" plugins/templates examples tests/e2b tests/tests/abilities)

rustfmt --edition 2024 --check plugins/templates/*/rust/src/lib.rs examples/*/src/lib.rs
ruff check --no-cache --quiet --line-length 120 --target-version py312 "${python[@]}"
# The remote helper has to run on old machines.
ruff check --no-cache --quiet --line-length 120 --target-version py38 plugins/lib/remote
ruff format --no-cache --quiet --line-length 120 --target-version py38 --check plugins/lib/remote
ruff format --no-cache --quiet --line-length 120 --check "${python[@]}"
mypy --strict --no-error-summary --cache-dir /dev/null plugins/lib/remote/src/helper.py tests/tests/abilities/server.py
mypy --strict --no-error-summary --cache-dir /dev/null --python-executable "$(command -v e2b-python)" tests/e2b
tsc --noEmit --strict --allowJs --checkJs --target esnext --lib esnext --module esnext "$layer"/js/{agent.js,policy.js,host.d.ts}
tsc --noEmit --strict --allowJs --checkJs --target esnext --lib esnext plugins/engine/src/*.js \
    plugins/lib/program/src/runtime.{js,d.ts} plugins/tools/*/src/extension.js

# Each Python project is checked against the bindings of its own world.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/wit"
cp -R wit/deps "$scratch/wit"
cp "$layer/wit/script.wit" "$scratch/wit/deps"
for source in plugins/templates/*/python/plugin.py examples/*/plugin.py; do
    folder=$(dirname "$source")
    cp "${folder/%python/script}/world.wit" "$scratch/wit"
    rm -rf "$scratch/bindings"
    componentize-py --quiet --wit-path "$scratch/wit" bindings "$scratch/bindings"
    MYPYPATH=$layer/python:$scratch/bindings mypy --strict --no-error-summary --cache-dir "$scratch/cache" "$source"
done
