find_package(GTest REQUIRED)
include(GoogleTest)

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

add_executable(faulty_child worker/faulty_child.cc)
target_link_libraries(faulty_child PRIVATE hone_worker)

add_executable(simulated_workers bench/simulated_workers.cc)
target_link_libraries(simulated_workers PRIVATE hone_farm_worker)

add_executable(replay bench/recording.cc bench/replay.cc)
target_link_libraries(replay PRIVATE hone_tuner hone_worker)

add_executable(hone_tests
  src/build/comparison_test.cc src/build/lookup_test.cc src/build/random_graph_test.cc src/codegen/conv_kernel_test.cc
  src/graph/functions_test.cc src/passes/builder_test.cc
  src/log/log_test.cc src/runtime/pool_test.cc src/schedule/space_test.cc src/task/key_test.cc
  server/dispatcher_test.cc server/job_test.cc support/random.cc support/targets.cc
  tuner/tuner_test.cc worker/faults_test.cc
  ${ARM_RUNNER})
target_link_libraries(hone_tests PRIVATE hone_build hone_farm_worker hone_import hone_server SQLite::SQLite3 GTest::gmock_main)
target_compile_options(hone_tests PRIVATE -O1)
target_compile_definitions(hone_tests PRIVATE
  HONE_EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/tiny_mobilenet.onnx"
  HONE_NATIVE_RUNNER="$<TARGET_FILE:run_library>" HONE_ARM_RUNNER="${ARM_RUNNER}" HONE_FAULTY_CHILD="$<TARGET_FILE:faulty_child>")
add_dependencies(hone_tests run_library faulty_child)
gtest_discover_tests(hone_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)

add_subdirectory(fuzz)
