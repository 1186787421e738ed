if(HONE_FUZZ)
  # Coverage slows code down, so only what reads input has it.
  foreach(library base graph arrays graph_builder import passes task schedule schedule_book structure families)
    target_compile_options(hone_${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  set(SOURCES quantize/samples/array_stream.cc quantize/samples/labels.cc)
  list(TRANSFORM SOURCES PREPEND ${PROJECT_SOURCE_DIR}/src/)
  set_property(SOURCE ${SOURCES} TARGET_DIRECTORY hone_compiler APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()

add_library(hone_fuzzing STATIC fuzzing.cc message_mutator.cc)
target_link_libraries(hone_fuzzing PUBLIC hone_compiler hone_worker hone_import hone_quantize hone_structure hone_tuned_models
  hone_onnx_proto)
add_executable(write_seeds write_seeds.cc ../support/random.cc)
target_link_libraries(write_seeds PRIVATE hone_compiler hone_import hone_structure)

foreach(name lock npy onnx request structure tflite)
  if(HONE_FUZZ)
    add_executable(${name}_fuzzer ${name}_fuzzer.cc)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cc)  # So that the compiler and the linter keep it up to date.
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE hone_fuzzing)
endforeach()
