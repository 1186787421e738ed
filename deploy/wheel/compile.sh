#!/usr/bin/env bash
# Usage: compile.sh PREFIX BUILD_FOLDER. Builds the program and the provider for glibc 2.28, with the compiler and the
# libraries of conda.txt in PREFIX.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
prefix=$1
compiler=$prefix/bin/$(uname -m)-conda-linux-gnu

# conda-forge lacks these two. They are only headers, so Debian's serve.
ln -sfn /usr/include/protozero /usr/include/stb "$prefix/include"
# It also lacks libcsv, whose Debian build asks no more of glibc than the rest does.
cp /usr/include/csv.h "$prefix/include"
cp -P /usr/lib/"$(uname -m)"-linux-gnu/libcsv.so* "$prefix/lib"
if [[ ! -f $prefix/lib/libstb.a ]]; then
  printf '#include <stb/%s.h>\n' stb_image stb_image_resize |
    "$compiler-gcc" -O2 -fPIC -I "$prefix/include" -DSTB_IMAGE_IMPLEMENTATION -DSTB_IMAGE_RESIZE_IMPLEMENTATION \
      -x c -c - -o "$prefix/lib/stb.o"
  ar rcs "$prefix/lib/libstb.a" "$prefix/lib/stb.o"
fi

# conda-forge's own descriptions require those of libraries whose headers are not installed.
mkdir -p "$2/pkgconfig"
for package in cpp-httplib hwloc libcrypto libexif libzip stb xgboost; do
  flags="Libs: -L$prefix/lib -l${package#lib}"
  # That one is only a header there.
  [[ $package != cpp-httplib ]] || flags="Libs: -L$prefix/lib -lssl -lcrypto"$'\nCflags: -DCPPHTTPLIB_OPENSSL_SUPPORT'
  printf 'Name: %s\nDescription:\nVersion: 0\n%s\n' "$package" "$flags" >"$2/pkgconfig/$package.pc"
done

PKG_CONFIG_LIBDIR=$2/pkgconfig PKG_CONFIG_PATH='' cmake -S "$checkout" -B "$2" -G Ninja --log-level=WARNING \
  -DPKG_CONFIG_USE_CMAKE_PREFIX_PATH=OFF \
  -DCMAKE_C_COMPILER="$compiler-gcc" -DCMAKE_CXX_COMPILER="$compiler-g++" \
  -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_FIND_PACKAGE_PREFER_CONFIG=ON \
  -DCMAKE_CXX_FLAGS="-isystem $prefix/include" -DCMAKE_EXE_LINKER_FLAGS="-L$prefix/lib" \
  -DHONE_LLVM_TOOLS=/usr/lib/llvm-19/bin -DHONE_GRPC_PLUGIN="$prefix/bin/grpc_cpp_plugin" -DHONE_TESTS=OFF >/dev/null
# The newer libraries warn of calls for which Debian's have no other form.
echo "compiling; the messages go to $2/log"
cmake --build "$2" -j "$(nproc)" --target hone >"$2/log" || { tail -n 100 "$2/log" && exit 1; }
