# shellcheck shell=bash
# Debian's packages of any release and processor, unpacked into a folder. apt keeps its lists in
# the current folder, so the machine's own lists and architectures stay as they are.

unavailable() {
    echo "$*" >&2
    exit 77
}

# source_lines LABEL SUITE: for the mirror with that label that apt uses, and for each of
# $DEBIAN_TYPES, which is "deb" unless it is set.
source_lines() {
    local mirror type
    # shellcheck disable=SC2016 # These are apt's own placeholders.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p)
    [[ -n $mirror ]] || unavailable "apt has no lists from a $1 mirror"
    for type in ${DEBIAN_TYPES:-deb}; do
        echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main"
    done
}

# use_debian SUITE ARCHITECTURE [SECURITY_SUITE]: chooses what `debian_apt` sees.
use_debian() {
    source_lines Debian "$1" >sources
    [[ -z ${3:-} ]] || source_lines Debian-Security "$3" >>sources
    mkdir -p lists/partial archives/partial
    DEBIAN_APT_OPTIONS=(-o "Dir::Etc::SourceList=$PWD/sources" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD"
        -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o Debug::NoLocking=1
        -o Dir::Cache::pkgcache=packages.bin -o Acquire::GzipIndexes=false -o Acquire::Languages=none)
    debian_apt update --error-on=any || unavailable "the mirror has no $1"
}

debian_apt() {
    retry quietly apt-get "${DEBIAN_APT_OPTIONS[@]}" "$@"
}

# unpack_packages FOLDER PACKAGE_FILE…: links come to point inside the folder.
unpack_packages() {
    local folder=$1 to link
    shift
    mkdir -p "$folder"
    # shellcheck disable=SC2016 # The inner shell expands them.
    printf '%s\0' "$@" | xargs -0 -n 1 -P "$JOBS" bash -o pipefail -c \
        'dpkg-deb --fsys-tarfile "$1" | tar -xC "$0" --keep-directory-symlink' "$folder"
    find "$folder" -lname '/*' -printf '%l\0%p\0' |
        while IFS= read -rd '' to && IFS= read -rd '' link; do
            ln -sfn "$(realpath -sm --relative-to "$(dirname "$link")" "$folder$to")" "$link"
        done
}
