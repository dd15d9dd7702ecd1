#!/bin/sh
# Has the given tenon binary mend a copy of project/, in a scratch home and with no key.
set -eu
tenon=${1:?give the absolute path of the tenon binary}
demo=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$demo/project" "$scratch/project"
cd "$scratch/project"
export TENON_HOME="$scratch/home" TENON_CACHE="${TENON_CACHE:-$(dirname "$tenon")/../test-cache}"

echo "The model's side of this demo is scripted (tests/demo/script.yml), so it needs no key."
echo "The agent loop, the tools, the sandbox and the session log are the real ones."

printf '\n$ sh check.sh\n'
sh check.sh || true

task="The check fails. Find out why and fix it."
printf '\n$ tenon run "%s"\n' "$task"
"$tenon" run --patch "$demo/script.yml" "$task"

printf '\n$ diff\n'
diff -u "$demo/project/leap.sh" leap.sh | tail -n +3

printf '\n$ sh check.sh\n'
sh check.sh

plugins=$(dirname "$tenon")/../wasm32-wasip2/wasm-dev
cp "$plugins/test_demo_v1.wasm" calendar-1.wasm
cp "$plugins/test_demo_v2.wasm" calendar-2.wasm
printf '\nNow a plugin with a mistake in it is installed, and swapped in the middle of a turn.\n'
printf '\n$ tenon plugin add calendar-1.wasm --yes\n'
"$tenon" plugin add calendar-1.wasm --yes

task="How many days did February 1900 have?"
printf '\n$ tenon run "%s" &\n' "$task"
"$tenon" run --patch "$demo/swap.yml" "$task" &
running=$!
until [ -e waiting ]; do
    kill -0 "$running"
    sleep 0.1
done
printf '\n$ tenon plugin swap calendar calendar-2.wasm\n'
"$tenon" plugin swap calendar calendar-2.wasm || kill "$running"
touch swapped
wait "$running"
