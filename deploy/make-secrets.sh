#!/usr/bin/env bash
# Makes a farm's tokens, its certificate authority and its server's certificate. Tokens and an authority that exist
# are kept, so it can be run again to change the server's names.
#
#   make-secrets.sh FOLDER NAME_OR_ADDRESS...     the names by which workers and clients reach the server
set -euo pipefail
if (($# < 2)); then
  sed -n '2,5s/^# \?//p' "$0" >&2
  exit 2
fi
umask 077
mkdir -p "$1"
cd "$1"

names=
for name in "${@:2}"; do
  [[ $name =~ ^[0-9.]+$|: ]] && names+=",IP:$name" || names+=",DNS:$name"
done
certify() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 \
    -keyout "$1.key" -out "$1.crt" -subj "/CN=hone $1" "${@:2}"
}

for role in client worker; do [[ -e $role.token ]] || openssl rand -hex 32 >"$role.token"; done
[[ -e ca.crt ]] || certify ca
certify server -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext "subjectAltName=${names#,}"
