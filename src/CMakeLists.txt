# The layers, lowest first. A folder can include only what its library links; see cmake/Library.cmake.

hone_library(base
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::time
  PRIVATE PkgConfig::Crypto protobuf::libprotobuf)
hone_library(runtime PUBLIC Threads::Threads)

# From a file to a graph and its tasks.

hone_library(graph PUBLIC hone_base)
hone_library(reference PUBLIC hone_graph hone_runtime)
# Every task waits for its reference answer, and only -O3 vectorizes the sums.
set_source_files_properties(reference/products.cc PROPERTIES COMPILE_OPTIONS -O3)
hone_library(graph_builder PUBLIC hone_reference)
hone_library(passes PUBLIC hone_graph_builder)
hone_library(task PUBLIC hone_graph hone_proto)

set(TFLITE_HEADER ${PROJECT_BINARY_DIR}/generated/tflite_generated.h)
add_custom_command(OUTPUT ${TFLITE_HEADER} DEPENDS import/tflite.fbs
  COMMAND ${HONE_FLATC} --cpp --scoped-enums --reflect-names -o ${PROJECT_BINARY_DIR}/generated ${CMAKE_CURRENT_SOURCE_DIR}/import/tflite.fbs)
hone_library(import SOURCES ${TFLITE_HEADER} PUBLIC hone_passes
  PRIVATE onnx_proto flatbuffers::flatbuffers PkgConfig::Zip)

# Schedules. None of this links LLVM.

hone_library(target PUBLIC hone_graph hone_runtime)
hone_library(schedule PUBLIC hone_task hone_target)
hone_library(families FOLDERS families families/* PUBLIC hone_schedule)
hone_library(records PUBLIC hone_schedule)
hone_library(structure PUBLIC hone_graph hone_proto PRIVATE hone_schedule)

# Machine code.

hone_library(cpu PUBLIC hone_target hone_proto PRIVATE llvm_api PkgConfig::Hwloc)
hone_library(code_builder FOLDERS codegen/builder PUBLIC hone_target PRIVATE llvm_api)
hone_library(linker FOLDERS codegen/link PUBLIC hone_base PRIVATE lldELF lldCommon llvm_api ${CMAKE_DL_LIBS})
hone_library(operator_kernels FOLDERS codegen/operators PUBLIC hone_code_builder PRIVATE hone_reference)
hone_library(kernel_parts FOLDERS codegen/parts PUBLIC hone_code_builder hone_families)
hone_library(task_kernels FOLDERS codegen/tasks families/*/kernel PUBLIC hone_kernel_parts)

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
set_source_files_properties(compiler/runtime_bitcode.cc PROPERTIES
  OBJECT_DEPENDS "${RUNTIME_BITCODE}" COMPILE_DEFINITIONS HONE_BITCODE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

hone_library(compiler
  PUBLIC hone_cpu hone_linker hone_passes hone_records hone_task_kernels
  PRIVATE hone_operator_kernels llvm_api)
hone_library(quantize PUBLIC hone_compiler hone_import PRIVATE onnx_proto PkgConfig::Exif PkgConfig::Stb)

hone_library(farm_client PUBLIC hone_base hone_proto PRIVATE hone_rpc)
