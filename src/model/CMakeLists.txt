hone_library(graph PUBLIC hone_base)
hone_library(arrays PUBLIC hone_graph PRIVATE hone_reference PkgConfig::Zip)
hone_library(reference PUBLIC hone_graph PRIVATE hone_runtime)
# Every task waits for its reference answer, and only -O3 vectorizes the sums.
set_source_files_properties(reference/products.cc PROPERTIES COMPILE_OPTIONS -O3)
hone_library(graph_builder FOLDERS builder PUBLIC hone_reference)
hone_library(passes PUBLIC hone_graph_builder)
hone_library(structure PUBLIC hone_graph hone_proto)

set(TFLITE_HEADER ${PROJECT_BINARY_DIR}/generated/tflite_generated.h)
set(TFLITE_SCHEMA ${CMAKE_CURRENT_SOURCE_DIR}/import/tflite/tflite.fbs)
add_custom_command(OUTPUT ${TFLITE_HEADER} DEPENDS ${TFLITE_SCHEMA}
  COMMAND ${HONE_FLATC} --cpp --scoped-enums --reflect-names -o ${PROJECT_BINARY_DIR}/generated ${TFLITE_SCHEMA})
hone_library(import FOLDERS import import/lowering import/onnx import/parts import/tflite SOURCES ${TFLITE_HEADER} PUBLIC hone_arrays hone_graph_builder
  PRIVATE hone_onnx_proto flatbuffers::flatbuffers)
