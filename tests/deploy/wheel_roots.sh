#!/usr/bin/env bash
# Usage: wheel_roots.sh WHEEL. Installs it in new roots of two Debian releases that have only Python, and uses it there.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
# shellcheck source=tests/deploy/roots.sh
source "$checkout/tests/deploy/roots.sh"

cp "$1" "$checkout/tests/deploy/use_wheel.py" "$work/shared"
for release in bookworm trixie; do
  bootstrap "$release"
  new_root "the wheel on $release"
  inside <<'END'
apt-get install -y -qq --no-install-recommends python3-venv >/dev/null 2>&1
python3 -m venv /opt/environment
PATH=/opt/environment/bin:$PATH
pip install --quiet /srv/hone-*.whl
python -c 'import hone' && hone --version
pip install --quiet onnx onnxruntime
install -d -o nobody '/tmp/my models'
cd '/tmp/my models'
HOME=$PWD setpriv --reuid nobody --regid nogroup --clear-groups python /srv/use_wheel.py
END
done
echo 'All passed.'
