#!/usr/bin/env bash
# Installs the outside programs that tests and lints (`install.sh tests`) or the benchmark's peers
# (`install.sh peers`) need. What is already there is left alone, so a second run is instant.
# Programs that are not system packages go to $TENON_TOOLS/GROUP/bin, which the Makefile puts on PATH.
# What cannot be installed is named and left out, except in CI.
set -euo pipefail
group=${1:?name a group: tests or peers}
tools=${TENON_TOOLS:?run this through make, or set TENON_TOOLS}/$group
mkdir -p "$tools/bin"
PATH=$tools/bin:$PATH

tests() {
    system git git git
    system python3 python3 python
    has_venv || apt_install "Python's venv" python3-venv
    system shellcheck shellcheck shellcheck
    system chromium chromium
    system tmux tmux tmux
    system ssh openssh-client
    system openssl openssl openssl
    system script bsdutils
    system unshare util-linux
    sshd_without_its_service
    latest_node
    from python pypi componentize-py componentize-py==0.25.1
    from python python_with e2b-python e2b==2.68.1
    from npm npm_package pyright-langserver pyright@1.1.414
    from npm npm_package mcp-server-everything @modelcontextprotocol/server-everything@2026.8.31
    from npm npm_package conformance @modelcontextprotocol/conformance@0.1.16
    from python pypi pytest pytest==9.2.0
    from python pypi ruff ruff==0.17.8
    from python pypi mypy mypy==2.5.0
    from npm npm_package componentize-qjs componentize-qjs@0.5.0
    from npm npm_package tsc typescript@7.1.2
    from npm node_with acp-node @agentclientprotocol/sdk@2.16.0 ajv@8.21.0 @types/node@26
    from python python_over dsh-python-0.2 pydantic==2.14.4 deepseek-harness-sdk==0.2.1rc2
    from python python_over dsh-python-0.1 pydantic==2.14.4 deepseek-harness-sdk==0.1.0rc7
    from python wheels client-pip 'flit_core>=3.11,<5' pydantic==2.14.4
}

peers() {
    system bwrap bubblewrap
    system ip iproute2
    pypi dsh deepseek-harness-runtime-bin==0.2.1rc2
    latest_node
    npm_package codex @openai/codex@0.177.4
    npm_package pi @earendil-works/pi-coding-agent@1.11.0
    # Their launchers are scripts, whose start should not count against them.
    ln -sf "$(find "$tools/pypi/"*0.2.1rc2 -type f -name 'deepseek-harness-sdk-runtime-*' ! -name '*-rg' -size +1M)" "$tools/bin/dsh"
    ln -sf "$(find "$tools/npm/"*0.177.4 -type f -path '*/vendor/*/bin/codex')" "$tools/bin/codex"
}

# system PROGRAM DEBIAN_PACKAGE [CONDA_PACKAGE]
system() {
    if command -v "$1" >/dev/null; then
        return
    elif [ -n "${3:-}" ] && ! can_apt && command -v micromamba >/dev/null; then
        attempt conda "$1" "$3"
    else
        apt_install "$1" "$2"
    fi
}

can_apt() {
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null
}

apt_install() {
    if can_apt && { [ -n "${apt_is_fresh:-}" ] || apt-get update -qq; } &&
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" >/dev/null; then
        apt_is_fresh=yes
    else
        missing "$1" "install the package $2"
    fi
}

# The package would start a server on port 22, and again at each boot. The tests run their own, on loopback.
sshd_without_its_service() {
    if PATH=$PATH:/usr/sbin command -v sshd >/dev/null; then return; fi
    if ! can_apt; then
        missing sshd "install the package openssh-server"
        return
    fi
    mkdir -p /etc/ssh
    touch /etc/ssh/sshd_not_to_be_run
    apt_install sshd openssh-server
    if [ -e /usr/sbin/sshd ]; then
        update-rc.d ssh disable
        for unit in ssh.service ssh.socket; do ! command -v systemctl >/dev/null || systemctl disable "$unit"; done
    fi
    rm /etc/ssh/sshd_not_to_be_run
}

has_venv() {
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null
}

has_node() {
    node -e "process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)" 2>/dev/null && command -v npm >/dev/null
}

# from python|npm INSTALLER PROGRAM ...: leaves the program out if its installer cannot run
from() {
    if [ "$1" = python ] && ! has_venv; then
        missing "$3" "install Python 3.10 or newer, with venv"
    elif [ "$1" = npm ] && ! has_node; then
        missing "$3" "install Node.js 26 or newer, with npm"
    else
        attempt "${@:2}"
    fi
}

# attempt INSTALLER PROGRAM ...
attempt() {
    # As a job, since `set -e` would not hold in a function on the left of `||`.
    "$@" &
    wait $! || missing "$2" "its installation failed"
    hash -r
}

# pypi PROGRAM REQUIREMENT
pypi() {
    local folder=$tools/pypi/$2
    if [ ! -e "$folder/bin/$1" ]; then
        python3 -m venv "$folder"
        "$folder/bin/pip" install --quiet --disable-pip-version-check "$2"
    fi
    ln -sf "$folder/bin/$1" "$tools/bin/$1"
}

# python_with PROGRAM REQUIREMENT: a Python that can import a library
python_with() {
    [ ! -e "$tools/bin/$1" ] || return 0
    python3 -m venv "$tools/pypi/$2"
    "$tools/pypi/$2/bin/pip" install --quiet --disable-pip-version-check "$2"
    script "$1" "exec '$tools/pypi/$2/bin/python'"
}

# python_over PROGRAM BASE REQUIREMENT: as python_with BASE, and a library without its own dependencies
python_over() {
    [ ! -e "$tools/bin/$1" ] || return 0
    python_with "python-$2" "$2"
    "$tools/bin/python-$2" -m pip install --quiet --disable-pip-version-check --no-deps --target "$tools/pypi/$3" "$3"
    script "$1" "PYTHONPATH='$tools/pypi/$3' exec '$tools/bin/python-$2'"
}

# wheels PROGRAM REQUIREMENT...: a pip that finds these and no others, so that a test needs no network
wheels() {
    [ ! -e "$tools/bin/$1" ] || return 0
    python3 -m venv "$tools/pypi/$1"
    "$tools/pypi/$1/bin/pip" download --quiet --disable-pip-version-check --dest "$tools/pypi/$1/wheels" "${@:2}"
    script "$1" "PIP_NO_INDEX=1 PIP_FIND_LINKS='$tools/pypi/$1/wheels' exec '$tools/pypi/$1/bin/pip'"
}

# node_with PROGRAM PACKAGE@VERSION...: a Node whose scripts find these under NODE_PATH
node_with() {
    [ ! -e "$tools/bin/$1" ] || return 0
    npm install --silent --no-audit --no-fund --prefix "$tools/npm/$1" "${@:2}"
    script "$1" "NODE_PATH='$tools/npm/$1/node_modules' exec node"
}

# script PROGRAM COMMAND: a program that runs the command with its arguments
script() {
    printf '#!/bin/sh\n%s "$@"\n' "$2" >"$tools/bin/$1"
    chmod +x "$tools/bin/$1"
}

# npm_package PROGRAM PACKAGE@VERSION
npm_package() {
    local folder=$tools/npm/${2//\//+}
    [ -e "$folder/node_modules/.bin/$1" ] || npm install --silent --no-audit --no-fund --prefix "$folder" "$2"
    ln -sf "$folder/node_modules/.bin/$1" "$tools/bin/$1"
}

# conda PROGRAM SPECIFICATION
conda() {
    local folder=$tools/conda/${2//=/-}
    [ -e "$folder/bin/$1" ] || micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$2"
    ln -sf "$folder/bin/$1" "$tools/bin/$1"
}

# Debian's own is too old.
latest_node() {
    if has_node; then
        return
    elif command -v micromamba >/dev/null; then
        attempt conda node nodejs=26
        command -v npm >/dev/null || attempt conda npm nodejs=26
    else
        missing "Node.js 26" "install it, or micromamba"
    fi
}

# Tests that need a missing program are skipped, except in CI.
missing() {
    echo "$1 is missing: $2" >&2
    [ -z "${CI:-}" ]
}

case $group in
tests) tests ;;
peers) peers ;;
*) echo "there is no group $group: use tests or peers" >&2 && exit 2 ;;
esac
