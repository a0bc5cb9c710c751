# shellcheck shell=bash
# Debian's packages: where this machine gets them, and installing those that are missing.

# Prints the address of the Debian archive that apt is set up to use.
debian_mirror() {
    local mirror
    mirror=$(listed_mirror)
    if [[ -z $mirror ]]; then
        update_package_lists
        mirror=$(listed_mirror)
    fi
    [[ -n $mirror ]] || die "apt has no Debian archive among its sources: add one"
    echo "${mirror%/}"
}

listed_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed -n 1p
}

update_package_lists() {
    # Another vendor's source may be unreachable; if Debian's is, the next step says so.
    as_root apt-get update -qq >/dev/null 2>&1 || true
}

# Takes NAME or NAME>=VERSION.
is_installed() {
    local name=${1%%>=*} status version
    read -r status version < <(dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$name" 2>/dev/null)
    [[ $status == installed ]] || return 1
    [[ $1 == "$name" ]] || dpkg --compare-versions "$version" ge "${1#*>=}"
}

# Backports are never chosen unless asked for, so adding them changes no other package.
add_backports() {
    local mirror
    [[ -z $(apt-get indextargets "Codename: $1") ]] || return 0
    mirror=$(debian_mirror)
    note "Adding $1 to apt's sources"
    echo "deb $mirror $1 main" | as_root tee "/etc/apt/sources.list.d/$1.list" >/dev/null
    update_package_lists
}

apt_install() {
    quietly as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends --no-remove "$@"
}

# need_packages PACKAGE...: installs those that are missing. On Debian 12, one that is
# written NAME>=VERSION comes from backports.
need_packages() {
    local package plain=() newer=() release=()
    if ! have apt-get; then
        note "No apt here: going on as if the equivalents of these are installed: $*"
        return
    fi
    for package; do
        is_installed "$package" && continue
        if [[ $package == *'>='* ]]; then newer+=("${package%%>=*}"); else plain+=("$package"); fi
    done
    ((${#plain[@]} + ${#newer[@]})) || return 0

    note "Installing" "${plain[@]}" "${newer[@]}"
    update_package_lists
    ((${#plain[@]} == 0)) || apt_install "${plain[@]}"
    ((${#newer[@]})) || return 0
    if grep -qx VERSION_CODENAME=bookworm /etc/os-release; then
        add_backports bookworm-backports
        release=(-t bookworm-backports)
    fi
    apt_install "${release[@]}" "${newer[@]}"
}
