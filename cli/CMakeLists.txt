hone_library(cli SOURCES bench.cc build.cc inspect.cc loading.cc local_runner.cc log.cc output.cc progress.cc run.cc tune.cc values.cc
  PUBLIC hone_graph nlohmann_json::nlohmann_json
  PRIVATE hone_build hone_import hone_tuner hone_worker spdlog::spdlog)

add_executable(hone main.cc)
target_link_libraries(hone PRIVATE hone_cli CLI11::CLI11)
target_compile_definitions(hone PRIVATE HONE_VERSION="${PROJECT_VERSION}")
set_target_properties(hone PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
