#!/usr/bin/env bash
# Follows the README in new Debian 12 roots, from a clone of the last commit. Needs root, debootstrap and 12 GB of disk.
# The roots share one compiler cache, which starts empty, so that hone is compiled only once.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
# shellcheck source=tests/deploy/roots.sh
source "$checkout/tests/deploy/roots.sh"

clone() {
  inside <<'END'
apt-get install -y -qq --no-install-recommends git >/dev/null
git clone --quiet file:///srv/hone.git /root/hone
END
}

# As a user without privileges, far from any checkout.
use_installed() {
  inside <<END
cp -r $1/share/doc/hone/examples '/tmp/my models'
chown -R nobody '/tmp/my models'
cd '/tmp/my models'
as_user() { setpriv --reuid nobody --regid nogroup --clear-groups "\$@"; }
as_user hone --version
as_user hone tune tiny_mobilenet.onnx --budget 5s | tail -n 3
as_user hone build tiny_mobilenet.onnx --strict --output-dir out | tail -n 2
as_user hone report --output report.html
apt-get install -y -qq --no-install-recommends cmake make gcc libc6-dev >/dev/null
as_user cmake -S consumer -B consumer/build >/dev/null
as_user cmake --build consumer/build >/dev/null
as_user consumer/build/classify
END
}

git clone --quiet --bare "$checkout" "$work/shared/hone.git"
bootstrap bookworm

new_root 'the demo, and an install from a git URL'
clone
inside <<<'cd /root/hone && ./dev demo && ./dev install && ./dev package && cp build/hone_*.deb /srv && rm -r /root/hone'
use_installed /usr/local

new_root 'the package alone'
inside <<<'apt-get install -y -qq --no-install-recommends /srv/hone_*.deb >/dev/null'
use_installed /usr
inside <<<'apt-get purge -y -qq hone >/dev/null && test ! -e /usr/share/hone'

new_root 'the tests'
clone
inside <<<'cd /root/hone && ./dev test'
echo 'All passed.'
