#!/usr/bin/env bash
# run.sh [SECONDS [TARGET...]]: fuzzes with the sanitized build, as many targets at a time as there are cores.
# Corpora grow in .cache/fuzz from run to run. An input that breaks a target is kept in .cache/fuzz/found.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
export programs=$root/build-sanitize/tests/fuzz seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(onnx tflite structure request lock npy)
mkdir -p "$root/.cache/fuzz"
cd "$root/.cache/fuzz"

# The operator tests leave a small model of each operator behind, and arrays of each type.
gather_seeds() {
  local file kind
  mkdir -p drafts/{onnx,tflite,npy}
  (cd "$root" && .cache/venv/bin/python -m pytest -q -n "$(nproc)" --basetemp .cache/fuzz/left -r N \
    tests/e2e/test_{onnx_node_tests,{onnx,tflite}_operators,bad_input,quantize_samples,open_axes,recurrent}.py \
    tests/e2e/test_{narrow_types,transformers,control_flow,control_differential,mediapipe,noise,signatures,decoders}.py)
  while IFS= read -r -d '' file; do
    if [[ $file == *.np[yz] ]]; then kind=npy; elif grep -q TFL3 "$file"; then kind=tflite; else kind=onnx; fi
    cp "$file" "drafts/$kind/$(sha1sum <"$file" | cut -c 1-40)"
  done < <(find left -type f -size -8192c \( -name model -o -name '*.onnx' -o -name '*.np[yz]' \) -print0)
  "$programs/write_seeds" drafts
  rm -r left
  mv drafts corpus
}

fuzz() {
  if "$programs/$1_fuzzer" "corpus/$1" -max_total_time="$seconds" -max_len=8192 -timeout=10 -rss_limit_mb=2048 \
    -entropic_scale_per_exec_time=1 -artifact_prefix="found/$1-" >"$1.log" 2>&1; then
    echo "$1: $(grep DONE "$1.log")"
  else
    echo "$1: FAILED, see $PWD/$1.log"
    return 1
  fi
}

[[ -d corpus ]] || gather_seeds
mkdir -p found
export -f fuzz

printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -I '{}' bash -c 'fuzz {}'
