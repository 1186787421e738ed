#!/usr/bin/env bash
# Submits a job array of hone workers for each node feature. A worker ends once the farm has had no work for it.
#
#   hone-workers.sh FEATURE[,FEATURE...] WORKER_FLAGS...
#   hone-workers.sh icelake,zen4 --server farm:7711 --token-file ~/worker.token --tls-ca ~/ca.crt
#
# From the environment:
#   HONE           the program, which the nodes must see (default: hone on the PATH)
#   HONE_WORKERS   workers for each feature (default 4)
#   HONE_THREADS   cores for each worker (default 1)
#   HONE_IDLE      how long a worker waits for work (default 60s)
# sbatch reads its own, such as SBATCH_PARTITION, SBATCH_TIMELIMIT and SBATCH_EXCLUSIVE.
#
#SBATCH --ntasks=1
#SBATCH --hint=nomultithread
#SBATCH --time=4:00:00
#SBATCH --output=hone-worker-%A_%a.out
# Lets the worker hand in its results before the time limit.
#SBATCH --signal=B:TERM@30
set -euo pipefail

if [[ ${1:-} == --on-node ]]; then
  exec "$2" worker --name "$SLURMD_NODENAME-$SLURM_ARRAY_JOB_ID.$SLURM_ARRAY_TASK_ID" "${@:3}"
fi
if (($# == 0)) || [[ $1 == -* ]]; then
  sed -n '1d; /^#SBATCH/q; s/^# \?//p' "$0" >&2
  exit 2
fi

hone=$(command -v "${HONE:-hone}") || { echo "hone-workers.sh: cannot find ${HONE:-hone}; set HONE" >&2 && exit 1; }
threads=${HONE_THREADS:-1}
IFS=, read -ra features <<<"$1"
for feature in "${features[@]}"; do
  sbatch --job-name="hone-$feature" --constraint="$feature" --array="1-${HONE_WORKERS:-4}" --cpus-per-task="$threads" \
    "$0" --on-node "$(realpath "$hone")" --threads "$threads" --exit-when-idle "${HONE_IDLE:-60s}" "${@:2}"
done
