# shellcheck shell=bash
# For scripts that need Debian packages: set the array `packages`, and call install_packages.

fail() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# Runs apt-get as root if that needs no password; otherwise says what to run.
apt_as_root() {
    local as_root=()
    if [ "$(id -u)" != 0 ]; then
        sudo -n true 2>/dev/null || fail "packages are missing; install them with:
  sudo sh -c 'apt-get update && apt-get install --no-install-recommends ${packages[*]}'"
        as_root=(sudo -n)
    fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >&2
}

install_packages() {
    local package missing=()
    for package in "${packages[@]}"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    apt_as_root update
    apt_as_root install -y --no-install-recommends "${missing[@]}"
}
