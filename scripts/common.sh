# Sourced by the other scripts: installs what a build needs, and points Cargo at the shared cache.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/threescore
# The very version that the rocksdb crate bundles.
rocksdb_version=11.8.1

# Outside the checkout, so that a fresh clone reuses the compiled dependencies.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
[[ $CARGO_TARGET_DIR = /* ]] || CARGO_TARGET_DIR=$PWD/$CARGO_TARGET_DIR

# Installs those of the given Debian packages that are missing.
require_packages() {
    local package missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian; assuming the equivalents of these packages: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) = installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Links conda-forge's RocksDB if it can be had, which saves compiling the bundled source.
use_prebuilt_rocksdb() {
    local prefix=$cache/rocksdb
    if [[ -z ${ROCKSDB_LIB_DIR:-} ]]; then
        if [[ ! -e $prefix/lib/librocksdb.so.$rocksdb_version ]]; then
            command -v micromamba >/dev/null || return 0
            if ! micromamba create -q -y -p "$prefix" -c conda-forge "rocksdb=$rocksdb_version" >&2; then
                echo "No prebuilt RocksDB; compiling the bundled source, which is slow." >&2
                return
            fi
        fi
        export ROCKSDB_LIB_DIR=$prefix/lib
    fi
}

require_toolchain() {
    if ! command -v cargo >/dev/null; then
        echo "cargo is not on the PATH. Install Rust 1.95 or later: https://rustup.rs" >&2
        exit 1
    fi
    require_packages build-essential libclang-dev
}

prepare_build() {
    require_toolchain
    use_prebuilt_rocksdb
}

# Builds the server in the profile THREESCORE_PROFILE (release or dev), and sets $binary to it.
# With THREESCORE_BINARY set, that is used as it is.
build_server() {
    local profile=${THREESCORE_PROFILE:-release}
    binary=${THREESCORE_BINARY:-}
    [[ -z $binary ]] || return 0
    prepare_build
    # The first start prints a psql command to paste.
    command -v psql >/dev/null || require_packages postgresql-client
    # The packages decide the dependencies' features: in dev those of the tests, so that they share
    # one build, and in release those that `cargo install` resolves.
    local packages=(--workspace)
    [[ $profile = dev ]] || packages+=(--exclude threescore-tests)
    cargo build --manifest-path "$root/Cargo.toml" --locked "${packages[@]}" --bins --profile "$profile" >&2
    binary=$CARGO_TARGET_DIR/${profile/#dev/debug}/threescore
}
