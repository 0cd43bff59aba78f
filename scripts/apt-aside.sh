# shellcheck shell=sh
# Fetches packages that the system's apt is not set up for (backports, sources, another
# architecture) from the mirror that it already uses. Needs no root, and changes nothing outside
# the directories that it is given. apt checks signatures as usual.

codename() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

# apt_aside_open DIRECTORY deb|deb-src ARCHITECTURE [SUITE]
apt_aside_open() {
    aside=$1 aside_architecture=$3
    # shellcheck disable=SC2016 # these are apt's own placeholders
    sources=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' \
        'Component: main' | grep -E " ($(codename)|(old|un)?stable|testing|sid)$" || true)
    # A vendor's repository can have the same suite, so a path that names the distribution wins.
    mirror=$({ echo "$sources" | grep -E '/(debian|ubuntu[-a-z]*)(\.list)?/ ' ||
        echo "$sources"; } | head -n 1)
    : "${mirror:?was not found among the sources of apt}"
    rm -rf "$aside"
    mkdir -p "$aside/lists/partial" "$aside/cache"
    echo "$2 ${mirror% *} ${4:-${mirror#* }} main" >"$aside/sources.list"
    apt_aside apt-get update -qq --error-on=any
}

# apt_aside apt-get|apt-cache ARGUMENT...
apt_aside() {
    "$@" -o Dir::Etc::SourceList="$aside/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$aside/lists" -o Dir::State::Status=/dev/null \
        -o Dir::Cache="$aside/cache" -o APT::Sandbox::User="$(id -un)" \
        -o APT::Architecture="$aside_architecture" -o APT::Architectures="$aside_architecture"
}

# apt_aside_unpack DIRECTORY PACKAGE...
apt_aside_unpack() (
    into=$1
    shift
    mkdir -p "$into"
    cd "$aside" || exit
    apt_aside apt-get download -qq "$@"
    for archive in *.deb; do dpkg-deb --extract "$archive" "$into"; done
)
