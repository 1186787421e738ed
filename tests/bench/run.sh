# shellcheck shell=bash
# What `./dev bench` does. `dev` reads it in, so it has the same arguments, variables and functions.
: "${root:?}" "${venv:?}" "${folder:?}" "${browser_packages:?}" "${build_packages:?}"
bench_packages=$venv/bench # Apart, so that the tests and mypy see what they see on a fresh machine.

install_torch() {
  local torch=$root/.cache/torch
  [[ -d $torch ]] ||
    micromamba create --quiet --yes --prefix "$torch" --channel conda-forge python=3.12 pytorch-cpu torchvision transformers pip
  "$torch/bin/python" -m pip install --quiet onnx timm onnxscript==0.7.2 # conda-forge's is too old for the exporter.
}

install_exporters() {
  install_torch
  "$root/.cache/torch/bin/python" -m pip install --quiet onnxruntime==1.32.0 onnxruntime-genai==0.18.0
  # Apart, because optimum needs an older transformers than the rest.
  "$root/.cache/torch/bin/python" -m venv --system-site-packages "$root/.cache/exporters"
  "$root/.cache/exporters/bin/python" -m pip install --quiet ctranslate2==4.9.5 gguf==0.19.0 optimum-onnx==0.1.0 scipy==1.17.1
}

bench() {
  HONE_EXECUTABLE=$folder/hone HONE_CACHE_DIR=$root/.cache/bench/libraries PYTHONPATH=$root/python:$bench_packages \
    "$venv/bin/python" "$root/tests/bench/$1.py" "${@:2}"
}

install_packages "${build_packages[@]}" python3-venv
install_python tests/requirements.txt
install_python tests/bench/requirements.txt --no-deps --upgrade --target "$bench_packages"
build --target hone
case ${2:-} in
  layers)
    onednn=$root/.cache/onednn
    [[ -d $onednn ]] || micromamba create --quiet --yes --prefix "$onednn" --channel conda-forge onednn=3.13
    # conda-forge builds against a newer C++ library than Debian has.
    OMP_NUM_THREADS=1 LD_PRELOAD=$onednn/lib/libstdc++.so.6 bench layers "$onednn/lib/libdnnl.so" "${@:3}"
    ;;
  search)
    build --target replay
    "$root/build/tests/replay" "$root/build/hone" "$root/.cache/bench/recordings" "${@:3}"
    ;;
  tuning | sums | pool | neighbour | capacity) bench "${@:2}" ;;
  python)
    install_torch
    bench session "${@:3}"
    ;;
  scaling)
    install_packages time
    bench scaling
    ;;
  quantize)
    install_packages time fonts-dejavu-core
    install_torch
    bench precision "${@:3}"
    ;;
  encoders)
    install_torch
    bench compare {minilm,distilbert,vit_base,whisper_tiny}_{dynamic,static} "${@:3}"
    bench encoder_facts "${@:3}"
    ;;
  operators)
    install_torch
    bench operators "${@:3}"
    ;;
  arm-model)
    install_packages llvm-19
    bench arm_model "${@:3}"
    ;;
  open-axes)
    install_torch
    bench open_axes "${@:3}"
    ;;
  sources)
    install_torch
    bench sources "${@:3}"
    ;;
  decoders)
    install_exporters
    install_packages espeak-ng
    [[ -d $root/.cache/llama ]] ||
      micromamba create --quiet --yes --prefix "$root/.cache/llama" --channel conda-forge 'llama.cpp=*=cpu*'
    bench decoders "${@:3}"
    ;;
  provider)
    install_exporters
    install_packages libgl1 libglib2.0-0 # For RapidOCR's OpenCV.
    "$root/.cache/exporters/bin/python" -m pip install --quiet fastembed==0.10.1 rapidocr==3.10.0 \
      sentence-transformers==5.7.0 'transformers<4.58'
    bench provider "${@:3}"
    ;;
  trained) bench trained "${@:3}" ;;
  dashboard)
    install_packages "${browser_packages[@]}"
    bench dashboard_load
    ;;
  farm)
    build --target simulated_workers
    bench farm_load "${@:3}"
    ;;
  crowd)
    build --target simulated_workers
    bench crowd "${@:3}"
    ;;
  *) bench compare "${@:2}" ;;
esac
