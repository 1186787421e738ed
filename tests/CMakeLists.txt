find_package(GTest REQUIRED)
include(GoogleTest)

# Tests may reach into any layer.
include_directories(${PROJECT_SOURCE_DIR})

add_executable(run_library support/run_library.c)
target_link_libraries(run_library PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(run_library PRIVATE -Wall -Wextra)

# On x86-64, Arm code runs under qemu. Without these two tools its tests say that they were skipped.
find_program(HONE_ARM_GCC aarch64-linux-gnu-gcc)
find_program(HONE_ARM_QEMU qemu-aarch64)
if(HONE_ARM_GCC AND HONE_ARM_QEMU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(ARM_RUNNER ${CMAKE_CURRENT_BINARY_DIR}/run_library_aarch64)
  add_custom_command(OUTPUT ${ARM_RUNNER} DEPENDS support/run_library.c
    COMMAND ${HONE_ARM_GCC} -O1 ${CMAKE_CURRENT_SOURCE_DIR}/support/run_library.c -o ${ARM_RUNNER})
endif()

add_executable(faulty_child unit/worker/faulty_child.cc)
target_link_libraries(faulty_child PRIVATE hone_trial)

add_executable(simulated_workers bench/simulated_workers.cc)
target_link_libraries(simulated_workers PRIVATE hone_worker)

add_executable(replay bench/recording.cc bench/replay.cc)
target_link_libraries(replay PRIVATE hone_tuner hone_trial)

add_library(emulation STATIC support/emulation.cc support/tile_emulation.cc support/vector_emulation.cc)
target_link_libraries(emulation PUBLIC hone_code_builder PRIVATE llvm_api)

add_executable(emulated_hone support/emulated_hone.cc)
target_link_libraries(emulated_hone PRIVATE hone_main emulation)
target_link_options(emulated_hone PRIVATE LINKER:--wrap=hone_cpu_features,--wrap=hone_request_tiles)

file(GLOB TEST_SOURCES CONFIGURE_DEPENDS unit/*/*_test.cc support/*.cc)
list(FILTER TEST_SOURCES EXCLUDE REGEX "support/[a-z_]*emulat[a-z_]*[.]cc$")
add_executable(hone_tests ${TEST_SOURCES} ${ARM_RUNNER})
target_link_libraries(hone_tests PRIVATE emulation hone_server hone_worker hone_model_trial hone_quantize hone_structure
  llvm_api SQLite::SQLite3 GTest::gmock_main)
target_compile_options(hone_tests PRIVATE -O1)
set_target_properties(hone_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source ${TEST_SOURCES})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  hone_compile_together(${folder} ${source})
endforeach()
target_compile_definitions(hone_tests PRIVATE
  HONE_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
  HONE_EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/tiny_mobilenet.onnx"
  HONE_NATIVE_RUNNER="$<TARGET_FILE:run_library>" HONE_ARM_RUNNER="${ARM_RUNNER}" HONE_FAULTY_CHILD="$<TARGET_FILE:faulty_child>")
add_dependencies(hone_tests run_library faulty_child)
gtest_discover_tests(hone_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)

# With the tuner's include path, a header of the code generator must be the first that is not found.
set(WRONG_INCLUDE ${CMAKE_CURRENT_BINARY_DIR}/wrong_include.cc)
file(WRITE ${WRONG_INCLUDE} "#include \"src/kernels/families/table.h\"\n#include \"src/kernels/codegen/ir.h\"\n")
add_test(NAME LayeringTest.TheTunerCannotIncludeTheCodeGenerator COMMAND_EXPAND_LISTS
  COMMAND ${CMAKE_CXX_COMPILER} -fsyntax-only "-I$<JOIN:$<TARGET_PROPERTY:hone_tuner,INCLUDE_DIRECTORIES>,;-I>" ${WRONG_INCLUDE})
set_tests_properties(LayeringTest.TheTunerCannotIncludeTheCodeGenerator PROPERTIES
  PASS_REGULAR_EXPRESSION "ir.h(: No such file|' file not found)")

add_subdirectory(fuzz)
