hone_library(cli SOURCES
  bench.cc build.cc farm_client.cc inspect.cc interrupts.cc jobs.cc loading.cc local_runner.cc log.cc model_timing.cc
  output.cc progress.cc quantize.cc report.cc run.cc serve.cc tune.cc tuning_report.cc values.cc worker.cc
  PUBLIC hone_graph nlohmann_json::nlohmann_json
  PRIVATE hone_build hone_farm_worker hone_import hone_quantize hone_server hone_tuner spdlog::spdlog)
target_compile_definitions(hone_cli PUBLIC HONE_VERSION="${PROJECT_VERSION}")

add_executable(hone main.cc)
target_link_libraries(hone PRIVATE hone_cli CLI11::CLI11)
set_target_properties(hone PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
