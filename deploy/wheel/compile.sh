#!/usr/bin/env bash
# Usage: compile.sh PREFIX BUILD_FOLDER. Builds the program and the provider for glibc 2.28, with the compiler and the
# libraries of conda.txt in PREFIX.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
prefix=$1
compiler=$prefix/bin/$(uname -m)-conda-linux-gnu

# conda-forge lacks these two. They are only headers, so Debian's serve.
ln -sfn /usr/include/protozero /usr/include/stb "$prefix/include"
if [[ ! -f $prefix/lib/libstb.a ]]; then
  printf '#include <stb/%s.h>\n' stb_image stb_image_resize |
    "$compiler-gcc" -O2 -fPIC -I "$prefix/include" -DSTB_IMAGE_IMPLEMENTATION -DSTB_IMAGE_RESIZE_IMPLEMENTATION \
      -x c -c - -o "$prefix/lib/stb.o"
  ar rcs "$prefix/lib/libstb.a" "$prefix/lib/stb.o"
fi

describe_package() {
  printf 'Name: %s\nDescription:\nVersion: 0\nLibs: %s\n' "$1" "$2" >"$prefix/lib/pkgconfig/$1.pc"
}
describe_package stb "-L$prefix/lib -lstb"
describe_package cpp-httplib ""

PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig cmake -S "$checkout" -B "$2" -G Ninja --log-level=WARNING \
  -DCMAKE_C_COMPILER="$compiler-gcc" -DCMAKE_CXX_COMPILER="$compiler-g++" \
  -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_FIND_PACKAGE_PREFER_CONFIG=ON \
  -DCMAKE_CXX_FLAGS="-isystem $prefix/include" -DCMAKE_EXE_LINKER_FLAGS="-L$prefix/lib" \
  -DHONE_LLVM_TOOLS=/usr/lib/llvm-19/bin -DHONE_GRPC_PLUGIN="$prefix/bin/grpc_cpp_plugin" -DHONE_TESTS=OFF >/dev/null
cmake --build "$2" -j "$(nproc)" --target hone
