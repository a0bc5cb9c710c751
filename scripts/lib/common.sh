# shellcheck shell=bash
# What every script shares: where things are, messages, root, and the cache.

set -euo pipefail
shopt -s inherit_errexit

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/bpfapp
# Debian keeps ip, bpftool and mke2fs off a plain user's PATH.
PATH=$PATH:/usr/sbin:/sbin
# The scripts and tests look for what cargo builds here.
export CARGO_TARGET_DIR=$TOP/target

# All debug builds select this. Another selection would give the dependencies other features, and
# compile them again.
# shellcheck disable=SC2034 # the scripts use it
DEBUG_BUILD=(--workspace --exclude bpfapp-fuzz --bins --tests)

note() { printf '%s\n' "$*" >&2; }

die() {
    note "${0##*/}: $*"
    exit 1
}

# Prints the comment at the top of the running script, and exits with the given code.
usage() {
    sed -n '2,/^$/s/^# \?//p' "$0" >&$(($1 ? 2 : 1))
    exit "$1"
}

have() { command -v "$1" >/dev/null; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        have sudo || die "$1 needs root: install sudo, or run this as root"
        sudo --preserve-env=BPFAPP_MODEL_SEED,BPFAPP_MODEL_STEPS env PATH="$PATH" "$@"
    fi
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    ((status == 0)) || note "$output"
    return "$status"
}

# cached NAME KEY BUILD...: prints the directory that `BUILD... DIRECTORY` filled for this KEY,
# running it first if need be. A rename publishes the result, so a half-built one is never used.
cached() {
    local entry status
    entry=$CACHE/$1-$(sha256sum <<<"$2" | cut -c1-12)
    shift 2
    if [[ ! -d $entry ]]; then
        mkdir -p "$CACHE"
        (
            flock 9
            [[ -d $entry ]] && exit
            rm -rf "$entry.partial"
            mkdir "$entry.partial"
            "$@" "$entry.partial" >&2 9>&-
            # A caller's `||` switches errexit off, in here too.
            status=$?
            ((status == 0)) && mv "$entry.partial" "$entry"
        ) 9>"$entry.lock"
    fi
    [[ -d $entry ]] && echo "$entry"
}
