# shellcheck shell=bash
# Shared by the scripts: finds the checkout, installs what is missing, and builds.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD_DIR=$(cd "$ROOT" && realpath -m "${BUILD_DIR:-build}")
JOBS=$(nproc)
export BUILD_DIR

# The system's own, which sees apt's Python packages; another may come first on PATH.
export PYTHON=/usr/bin/python3

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

step() {
    echo "== $*" >&2
}

# usage STATUS: prints the comment at the top of the running script, and exits.
usage() {
    sed -n '2,${/^#/!q; s/^# \?//p}' "$0"
    exit "$1"
}

has() {
    command -v "$1" >/dev/null
}

# retry COMMAND…: for steps that use the network.
retry() {
    "$@" || { sleep 3 && "$@"; } || { sleep 15 && "$@"; }
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        has sudo || die "this needs root, and sudo is not installed: $*"
        sudo "$@"
    fi
}

# listed_packages GROUP…: the lines of those groups of packages.txt.
listed_packages() {
    local group
    for group; do
        sed -n "/^\[$group\]/,/^\$/{/^[a-z]/p}" "$ROOT/scripts/packages.txt"
    done
}

# missing_packages GROUP…: what those groups list and this machine lacks.
missing_packages() {
    local package command
    while IFS='|' read -r package command; do
        [[ -n $command ]] && has "$command" && continue
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            echo "$package"
    done < <(listed_packages "$@")
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

# offered PACKAGE…: those that apt can install, one a line.
offered() {
    LC_ALL=C apt-cache policy "$@" |
        awk '/^[^ ]/ { sub(/:$/, ""); name = $0 } /^  Candidate: [^(]/ { print name }'
}

# The tests start their own servers, so a policy keeps the packages from starting any meanwhile.
apt_install() (
    policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap 'as_root rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
    fi
    apt_get update || echo "apt-get update failed; trying with the lists at hand" >&2
    mapfile -t packages < <(offered "$@")
    ((${#packages[@]})) || return 1
    step "Installing ${packages[*]}"
    apt_get install -y --no-install-recommends --no-upgrade "${packages[@]}"
)

# install_packages GROUP…: leaves out, and names, the packages that this release does not have.
install_packages() {
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    if ! has apt-get; then
        echo "This system has no apt, so nothing is installed for you. If the next steps fail," \
            "install your distribution's versions of: ${missing[*]}" >&2
        return 0
    fi
    # A new container has no package lists yet, and so is offered nothing.
    if [[ -n $(offered "${missing[@]}") || -z $(apt-get indextargets) ]]; then
        retry apt_install "${missing[@]}" || die "could not install: ${missing[*]}"
        mapfile -t missing < <(missing_packages "$@")
    fi
    ((${#missing[@]} == 0)) || echo "Going on without what apt does not offer: ${missing[*]}" >&2
}

# eslint and Playwright need 18; Ubuntu 22.04 has 12.
has_current_node() {
    has node && (($(node -p 'parseInt(process.versions.node)') >= 18))
}

# configure FOLDER [CMAKE_OPTION…]
configure() {
    local folder=$1 generator=()
    shift
    [[ -e $folder/CMakeCache.txt ]] || ! has ninja || generator=(-G Ninja)
    cmake -S "$ROOT" -B "$folder" "${generator[@]}" --log-level=WARNING "$@" >/dev/null
}

# quietly COMMAND…: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

# build FOLDER [TARGET…]
build() {
    local folder=$1
    shift
    quietly cmake --build "$folder" -j "$JOBS" ${1:+--target "$@"}
}
