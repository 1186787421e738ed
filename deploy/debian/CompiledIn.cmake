# The Debian packages whose code is part of the program itself; `copyright` lists them for people.
set(HONE_COMPILED_IN grpc-proto libcli11-dev libeigen3-dev libflatbuffers-dev libjs-chart.js liblld-19-dev libonnx-dev
  libprotozero-dev libutfcpp-dev nlohmann-json3-dev)
