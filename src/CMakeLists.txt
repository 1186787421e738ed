hone_library(base SOURCES base/access.cc base/files.cc base/process.cc base/text.cc
  PUBLIC absl::status absl::statusor absl::strings absl::str_format absl::time
  PRIVATE PkgConfig::Crypto protobuf::libprotobuf)

hone_library(graph SOURCES
  graph/array.cc graph/formula.cc graph/functions.cc graph/graph.cc graph/ops.cc graph/quantization.cc
  graph/tensor_type.cc
  PUBLIC hone_base)

set(RUNTIME_SOURCES runtime/cpu_features.cc runtime/executor.cc runtime/pool.cc runtime/selection.cc)
hone_library(runtime SOURCES ${RUNTIME_SOURCES} PUBLIC Threads::Threads)

hone_library(reference SOURCES
  reference/elementwise.cc reference/movement.cc reference/products.cc reference/reductions.cc reference/reference.cc
  reference/selection.cc
  PUBLIC hone_graph hone_runtime)
# Every task waits for its reference answer, and only -O3 vectorizes the sums.
set_source_files_properties(reference/products.cc PROPERTIES COMPILE_OPTIONS -O3)

hone_library(passes SOURCES
  passes/builder.cc passes/channel_constants.cc passes/deep_sums.cc passes/elementwise.cc passes/fold_into_convs.cc
  passes/fuse_quantized.cc passes/hoist_quantize.cc passes/layout.cc passes/passes.cc passes/rewriter.cc
  passes/signedness.cc passes/simplify.cc passes/slow_nodes.cc
  PUBLIC hone_reference)

set(TFLITE_HEADER ${PROJECT_BINARY_DIR}/generated/tflite_generated.h)
add_custom_command(OUTPUT ${TFLITE_HEADER} DEPENDS import/tflite.fbs
  COMMAND ${HONE_FLATC} --cpp --scoped-enums -o ${PROJECT_BINARY_DIR}/generated ${CMAKE_CURRENT_SOURCE_DIR}/import/tflite.fbs)
hone_library(import SOURCES
  import/elementwise.cc import/encodings.cc import/external_data.cc import/import.cc import/layers.cc import/npy.cc
  import/onnx.cc import/onnx_arithmetic.cc import/onnx_file.cc import/onnx_layers.cc import/onnx_quantized.cc
  import/onnx_resize.cc import/onnx_shaping.cc import/onnx_tensor.cc import/operands.cc import/other_formats.cc
  import/session.cc import/shaping.cc import/tflite.cc import/tflite_arithmetic.cc import/tflite_layers.cc
  import/tflite_names.cc import/tflite_shaping.cc import/tunable.cc
  ${TFLITE_HEADER}
  PUBLIC hone_passes hone_task
  PRIVATE onnx_proto flatbuffers::flatbuffers)

hone_library(task SOURCES task/extract.cc task/key.cc task/sample_layer.cc task/task.cc PUBLIC hone_graph hone_proto)

hone_library(target SOURCES target/target.cc PUBLIC hone_graph hone_runtime)
hone_library(cpus SOURCES target/cpus.cc target/machine.cc PUBLIC hone_target hone_proto PRIVATE llvm_api PkgConfig::Hwloc)

hone_library(schedule SOURCES
  schedule/bands.cc schedule/default.cc schedule/depthwise_plan.cc schedule/estimate.cc schedule/gemm_plan.cc
  schedule/plan.cc schedule/schedule.cc schedule/space.cc
  PUBLIC hone_task hone_target)

hone_library(codegen SOURCES
  codegen/conv_emitters.cc codegen/conv_kernel.cc codegen/copies.cc codegen/depthwise.cc
  codegen/depthwise_in_registers.cc codegen/elementwise_kernels.cc codegen/fused_kernel.cc codegen/gemm.cc
  codegen/image_kernels.cc codegen/ir.cc codegen/linker.cc codegen/loop_nest.cc codegen/lowerings.cc codegen/module.cc
  codegen/movement_kernels.cc codegen/packing.cc codegen/peak_probe.cc codegen/product_kernels.cc
  codegen/reduction_kernels.cc codegen/selection_kernels.cc codegen/tail.cc codegen/vector_builder.cc
  PUBLIC hone_schedule hone_reference
  PRIVATE lldELF lldCommon llvm_api ${CMAKE_DL_LIBS})

hone_library(log SOURCES log/browser.cc log/jobs.cc log/log.cc log/model_times.cc
  log/schema.cc log/sqlite.cc log/upkeep.cc
  PUBLIC hone_schedule
  PRIVATE SQLite::SQLite3)

# The runtime goes into built libraries as bitcode. It is freestanding, so no cross toolchain is needed.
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
  add_custom_command(OUTPUT ${bitcode} DEPENDS ${parts} COMMAND ${LLVM_TOOLS_BINARY_DIR}/llvm-link ${parts} -o ${bitcode})
endforeach()
set_source_files_properties(build/runtime_bitcode.cc PROPERTIES
  OBJECT_DEPENDS "${RUNTIME_BITCODE}" COMPILE_DEFINITIONS HONE_BITCODE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

hone_library(build SOURCES
  build/comparison.cc build/header.cc build/library.cc build/loaded_model.cc build/lock_file.cc build/lookup.cc
  build/object.cc build/placement.cc build/program.cc build/runtime_bitcode.cc build/stopwatch.cc build/task_calls.cc
  build/workspace.cc
  PUBLIC hone_codegen hone_cpus hone_passes
  PRIVATE llvm_api)

hone_library(quantize SOURCES
  quantize/array_stream.cc quantize/calibration.cc quantize/detections.cc quantize/images.cc quantize/labels.cc
  quantize/onnx_export.cc quantize/onnx_formula.cc quantize/onnx_image_nodes.cc quantize/onnx_values.cc
  quantize/onnx_writer.cc quantize/plan.cc quantize/prepare.cc quantize/probe.cc quantize/quality.cc
  quantize/quantize.cc quantize/ranges.cc quantize/samples.cc quantize/scales.cc
  PUBLIC hone_build hone_import
  PRIVATE onnx_proto PkgConfig::Stb PkgConfig::Zip)
