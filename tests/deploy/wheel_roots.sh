#!/usr/bin/env bash
# Usage: wheel_roots.sh WHEEL PYTHON. Installs it in new roots of Debian 11 and 13 that have only Python, and uses it
# there. PYTHON has the packages of deploy/requirements.txt.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
# shellcheck source=tests/deploy/roots.sh
source "$checkout/tests/deploy/roots.sh"

use_wheel() {
  inside <<END
$1 -m venv /opt/environment
PATH=/opt/environment/bin:\$PATH
pip install --quiet /srv/hone_nn-*.whl
python -c 'import hone' && hone --version && python --version
pip install --quiet onnx onnxruntime
install -d -o nobody '/tmp/my models'
cd '/tmp/my models'
HOME=\$PWD setpriv --reuid nobody --regid nogroup --clear-groups python /srv/use_wheel.py
rm -r /opt/environment '/tmp/my models'
END
}

cp "$1" "$checkout/tests/deploy/use_wheel.py" "$work/shared"
chmod a+rx "$work/shared"

# Debian 11's own Python is too old. onnxruntime has providers only for 3.11 and later.
bootstrap bullseye
for version in 3.10 3.12; do
  new_root "the wheel on Debian 11, with Python $version"
  echo "python $version.*" >"$work/python.txt"
  "$2" "$checkout/deploy/conda.py" "$root/opt/python" "$work/python.txt"
  use_wheel /opt/python/bin/python
done

bootstrap trixie
new_root 'the wheel on Debian 13'
inside <<<'apt-get install -y -qq --no-install-recommends python3-venv >/dev/null 2>&1'
use_wheel python3
echo 'All passed.'
