#!/usr/bin/env bash
# Tries the files of deploy/ on the real programs. `./dev deploy [CHECK...]` installs those and runs this, as root.
# It has a network of its own with nothing but loopback, because Slurm's daemons listen on every interface.
set -euo pipefail
if [[ -z ${HONE_OWN_NETWORK:-} ]]; then HONE_OWN_NETWORK=1 exec unshare --net "$0" "$@"; fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Without a second address, Slurm's getaddrinfo takes IPv4 to be missing.

root=$(realpath "$(dirname "$0")/../..")
hone=$root/build/hone
work=$(mktemp -d)
daemons=()
chmod 755 "$work" # munge insists.
cd "$work"

finish() {
  local status=$?
  ((status == 0)) || tail -n 8 ./*.log ./*.out >&2 || true
  for ((i = ${#daemons[@]} - 1; i >= 0; i--)); do
    kill "${daemons[i]}" 2>/dev/null || continue
    wait "${daemons[i]}" || true
  done
  rm -rf "$work"
}
trap finish EXIT

start() {
  "$@" >"$(basename "$1").log" 2>&1 &
  daemons+=($!)
}

wait_until() {
  for _ in {1..80}; do
    if "$@" >waiting.log 2>&1; then return; fi
    sleep 0.5
  done
  echo "timed out: $*" >&2
  return 1
}

"$root/deploy/make-secrets.sh" secrets 127.0.0.1 hone-server 2>openssl.log
export HONE_TLS_CA=$work/secrets/ca.crt HONE_TOKEN_FILE=$work/secrets/client.token
start "$hone" serve --token-file "$HONE_TOKEN_FILE" --worker-token-file secrets/worker.token \
  --tls-cert secrets/server.crt --tls-key secrets/server.key
wait_until "$hone" jobs

check_grpcurl() {
  local grpcurl=(grpcurl -cacert "$HONE_TLS_CA" -H "authorization: Bearer $(<"$HONE_TOKEN_FILE")" 127.0.0.1:7711)
  "${grpcurl[@]}" list | grep -x hone.v1.Farm
  "${grpcurl[@]}" grpc.health.v1.Health/Check | grep '"SERVING"'
  "${grpcurl[@]}" hone.v1.Farm/List
}

queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
node_is_idle() { [[ $(sinfo --noheader --format %t) == idle ]]; }

check_slurm() {
  local model=$root/examples/tiny_mobilenet.onnx
  mkdir state spool
  mungekey --create --keyfile munge.key
  start munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.socket" \
    --pid-file "$work/munge.pid" --seed-file "$work/munge.seed"
  export SLURM_CONF=$work/slurm.conf
  cat >slurm.conf <<END
ClusterName=check
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
$(slurmd -C | head -n 1) NodeAddr=127.0.0.1 Features=here
PartitionName=all Nodes=ALL Default=YES
END
  wait_until test -S munge.socket
  start slurmctld -D
  start slurmd -D
  wait_until node_is_idle

  "$hone" tune "$model" --server 127.0.0.1:7711 --budget 8s --detach
  HONE=$hone HONE_WORKERS=2 HONE_IDLE=3s "$root/deploy/slurm/hone-workers.sh" here --token-file "$work/secrets/worker.token"
  timeout 120 "$hone" jobs watch 1 | tail -n 3
  "$hone" build "$model" --server 127.0.0.1:7711 --strict --output-dir built | tail -n 2
  wait_until queue_is_empty
  [[ $(scontrol --oneliner show job | grep -c 'JobState=COMPLETED.*ExitCode=0:0') == 2 ]]
  grep -h -e pinned -e Measured hone-worker-*.out
}

check_kubernetes() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,checker,1,system:masters" >tokens.csv
  openssl genrsa -out accounts.key 2048
  start etcd --data-dir etcd-data
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
    --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 --token-auth-file tokens.csv \
    --tls-cert-file secrets/server.crt --tls-private-key-file secrets/server.key --service-account-issuer check \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
  local kubectl=(kubectl --kubeconfig /dev/null --cache-dir cache --server https://127.0.0.1:6443 --token "$token"
    --certificate-authority "$HONE_TLS_CA" --warnings-as-errors)
  wait_until "${kubectl[@]}" get --raw /readyz
  cp -r "$root/deploy/kubernetes" manifests
  cp -rT secrets manifests/secrets
  "${kubectl[@]}" apply -f manifests/namespace.yaml # A dry run does not make it for the other objects.
  "${kubectl[@]}" apply -k manifests --dry-run=server --validate=strict
}

check_systemd() {
  local unit complaints
  for unit in "$root"/deploy/systemd/*; do sed "s|^ExecStart=hone|ExecStart=$hone|" "$unit" >"$(basename "$unit")"; done
  complaints=$(systemd-analyze verify ./hone-server.service ./hone-worker@1.service 2>&1) && [[ -z $complaints ]] && return
  echo "$complaints" >&2
  return 1
}

# No engine runs the image here, so this checks what can be checked without one.
check_container() { docker-compose --file "$root/deploy/container/compose.yaml" config --quiet; }

(($# > 0)) || set -- grpcurl systemd container kubernetes slurm
for check in "$@"; do
  echo "== $check"
  "check_$check"
done
echo "All passed."
