# The layers, lowest first. A folder can include only what its library links; see cmake/Library.cmake.

hone_library(base
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::time
  PRIVATE PkgConfig::Crypto)
hone_library(runtime PUBLIC Threads::Threads)

add_subdirectory(model)
add_subdirectory(kernels)
hone_library(records PUBLIC hone_schedule)
hone_library(schedule_book FOLDERS records/book PUBLIC hone_cpu hone_families hone_records)

# The runtime goes into built libraries as bitcode. It is freestanding, so no cross toolchain is needed.
file(GLOB RUNTIME_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} runtime/*.cc)
file(GLOB RUNTIME_HEADERS ${CMAKE_CURRENT_SOURCE_DIR}/runtime/*.h)
foreach(architecture x86_64 aarch64)
  set(parts)
  foreach(source ${RUNTIME_SOURCES})
    get_filename_component(stem ${source} NAME_WE)
    set(part ${CMAKE_CURRENT_BINARY_DIR}/${stem}-${architecture}.bc)
    list(APPEND parts ${part})
    add_custom_command(OUTPUT ${part} DEPENDS ${source} ${RUNTIME_HEADERS} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
      COMMAND ${HONE_CLANG} --target=${architecture}-unknown-linux-gnu -std=c++20 -O2 -fPIC -ffreestanding -nostdlibinc
              -fno-exceptions -fno-rtti -ffp-contract=off -Wall -Wextra -I. -c -emit-llvm src/${source} -o ${part}
              $<$<STREQUAL:${architecture},aarch64>:-mno-outline-atomics> COMMAND_EXPAND_LISTS)
  endforeach()
  set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/runtime-${architecture}.bc)
  list(APPEND RUNTIME_BITCODE ${bitcode})
  add_custom_command(OUTPUT ${bitcode} DEPENDS ${parts} COMMAND ${HONE_LLVM_TOOLS}/llvm-link ${parts} -o ${bitcode})
endforeach()
set_source_files_properties(compiler/library/runtime_bitcode.cc PROPERTIES
  OBJECT_DEPENDS "${RUNTIME_BITCODE}" COMPILE_DEFINITIONS HONE_BITCODE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

hone_library(compiler FOLDERS compiler/*
  PUBLIC hone_linker hone_passes hone_schedule_book hone_task_kernels
  PRIVATE hone_operator_kernels llvm_api)
hone_library(quantize FOLDERS quantize quantize/*
  PUBLIC hone_compiler hone_import
  PRIVATE hone_onnx_proto PkgConfig::Exif PkgConfig::Stb)

hone_library(farm_client PUBLIC hone_base hone_proto PRIVATE hone_rpc)
