# shellcheck shell=bash
# New Debian roots, for the scripts that source this. In each, /srv is $work/shared.
work=$(mktemp -d "${TMPDIR:-/var/tmp}/hone-roots.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT

new_root() {
  echo "== $1"
  root=$work/root
  rm -rf --one-file-system "$root"
  cp -a "$work/base" "$root"
}

# Runs standard input in the root. The mounts go when it ends.
inside() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork bash -ec '
    mount -t proc proc "$1/proc"
    mount --rbind /dev "$1/dev"
    mount --rbind /sys "$1/sys"
    mount --bind "$2" "$1/srv"
    exec env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin CCACHE_DIR=/srv/ccache PIP_CERT=/srv/authorities.crt \
      SSL_CERT_FILE=/srv/authorities.crt DEBIAN_FRONTEND=noninteractive chroot "$1" bash -euo pipefail -c "$3"' - "$root" "$work/shared" "$(cat)" </dev/null
}

bootstrap() {
  rm -rf --one-file-system "$work/base"
  debootstrap --variant=minbase "$1" "$work/base" >"$work/debootstrap.log"
  chroot "$work/base" apt-get update -qq
}

mkdir "$work/shared"
cp /etc/ssl/certs/ca-certificates.crt "$work/shared/authorities.crt" # A proxy may have one of its own.
