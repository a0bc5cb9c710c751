# shellcheck shell=bash
# Writing a container image, with tar and sha256sum.

# add_programs ROOT PROGRAM...: puts programs in ROOT/usr/bin, with the libraries that they load.
add_programs() {
    local root=$1 libraries library
    shift
    install -D -s -t "$root/usr/bin" "$@"
    libraries=$(ldd "$@" | sed -nE 's|^\s(.* => )?(/.*) \(0x.*|\2|p' | sort -u)
    while read -r library; do install -D "$library" "$root$library"; done <<<"$libraries"
}

# The same files give the same bytes.
steady_tar() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"; }

# add_blob LAYOUT TYPE: stores its input, and prints the fields that describe it.
add_blob() {
    local hash
    hash=$(tee "$1/new" | sha256sum | cut -d' ' -f1)
    printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' \
        "$2" "$hash" "$(stat -c %s "$1/new")"
    mv "$1/new" "$1/blobs/sha256/$hash"
}

blob_path() { sed -E 's|.*"sha256:([0-9a-f]*)".*|blobs/sha256/\1|' <<<"$1"; }

# write_image ROOT NAME SETTINGS FILE: writes an OCI archive, which `docker load` reads too.
# SETTINGS is the `config` object, as JSON.
write_image() (
    local root=$1 name=$2 settings=$3 file=$4 architecture layer config manifest
    case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) architecture=$(uname -m) ;;
    esac
    layout=$(mktemp -d)
    trap 'rm -rf "$layout"' EXIT
    mkdir -p "$layout/blobs/sha256"

    layer=$(steady_tar -C "$root" . | add_blob "$layout" layer.v1.tar)
    config=$(add_blob "$layout" config.v1+json <<END
{"os":"linux","architecture":"$architecture","config":$settings,
 "rootfs":{"type":"layers","diff_ids":["sha256:$(basename "$(blob_path "$layer")")"]}}
END
    )
    manifest=$(add_blob "$layout" manifest.v1+json <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":{$config},"layers":[{$layer}]}
END
    )
    echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
    cat >"$layout/index.json" <<END
{"schemaVersion":2,"manifests":[{$manifest,
 "annotations":{"io.containerd.image.name":"$name","org.opencontainers.image.ref.name":"$name"}}]}
END
    cat >"$layout/manifest.json" <<END
[{"RepoTags":["$name"],"Config":"$(blob_path "$config")","Layers":["$(blob_path "$layer")"]}]
END
    steady_tar -C "$layout" -f "$file" blobs index.json manifest.json oci-layout
)
