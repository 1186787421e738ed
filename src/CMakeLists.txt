# The layers, lowest first. A folder can include only what its library links; see cmake/Library.cmake.

hone_library(base
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::time
  PRIVATE PkgConfig::Crypto)
hone_library(runtime FOLDERS runtime runtime/linux PUBLIC Threads::Threads)

add_subdirectory(model)
add_subdirectory(kernels)
hone_library(records PUBLIC hone_schedule)
hone_library(schedule_book FOLDERS records/book PUBLIC hone_cpu hone_families hone_records)

# The runtime goes into built libraries as bitcode. It is freestanding, so no cross toolchain is needed.
file(GLOB RUNTIME_HEADERS runtime/*.h runtime/*/*.h)
function(hone_add_runtime platform triple)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} runtime/*.cc runtime/${platform}/*.cc)
  set(parts)
  foreach(source ${sources})
    get_filename_component(stem ${source} NAME_WE)
    set(part ${CMAKE_CURRENT_BINARY_DIR}/${stem}-${triple}.bc)
    list(APPEND parts ${part})
    add_custom_command(OUTPUT ${part} DEPENDS ${source} ${RUNTIME_HEADERS} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
      COMMAND ${HONE_CLANG} --target=${triple} -std=c++20 -O2 -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti
              -fno-stack-protector -ffp-contract=off -Wall -Wextra $<$<BOOL:${HONE_WERROR}>:-Werror> ${ARGN}
              -I. -c -emit-llvm src/${source} -o ${part} COMMAND_EXPAND_LISTS)
  endforeach()
  set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/runtime-${triple}.bc)
  add_custom_command(OUTPUT ${bitcode} DEPENDS ${parts} COMMAND ${HONE_LLVM_TOOLS}/llvm-link ${parts} -o ${bitcode})
  set(RUNTIME_BITCODE ${RUNTIME_BITCODE} ${bitcode} PARENT_SCOPE)
endfunction()
hone_add_runtime(linux x86_64-unknown-linux-gnu -fPIC)
hone_add_runtime(linux aarch64-unknown-linux-gnu -fPIC -mno-outline-atomics)
hone_add_runtime(macos x86_64-apple-macosx11.0.0)
hone_add_runtime(macos arm64-apple-macosx11.0.0)
hone_add_runtime(windows x86_64-w64-windows-gnu)
if(HONE_TESTS AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Nothing links it. The linter checks what the host's compiler is given.
  add_library(other_systems OBJECT runtime/macos/system.cc runtime/windows/system.cc)
  target_link_libraries(other_systems PRIVATE hone_runtime)
endif()
set_source_files_properties(compiler/library/runtime_bitcode.cc PROPERTIES
  OBJECT_DEPENDS "${RUNTIME_BITCODE}" COMPILE_DEFINITIONS HONE_BITCODE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

hone_library(compiler FOLDERS compiler/*
  PUBLIC hone_linker hone_passes hone_schedule_book hone_task_kernels
  PRIVATE hone_operator_kernels llvm_api)
hone_library(quantize FOLDERS quantize quantize/*
  PUBLIC hone_compiler hone_import
  PRIVATE hone_onnx_proto PkgConfig::Exif PkgConfig::Stb)

hone_library(farm_client PUBLIC hone_base hone_proto PRIVATE hone_rpc)
