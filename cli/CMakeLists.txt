hone_library(driver PUBLIC hone_capacity hone_compiler hone_quantize hone_tuned_models hone_tuner hone_worker
  nlohmann_json::nlohmann_json  PRIVATE hone_model_trial ${HONE_LIBCSV})
hone_library(cli FOLDERS . EXCLUDE main.cc
  PUBLIC hone_graph hone_runtime CLI11::CLI11 nlohmann_json::nlohmann_json
  PRIVATE hone_driver hone_server hone_quantize llvm_api spdlog::spdlog)
target_compile_definitions(hone_cli PUBLIC HONE_VERSION="${PROJECT_VERSION}")

# The tests link it once more, with an emulated CPU.
add_library(hone_main OBJECT main.cc)
target_link_libraries(hone_main PUBLIC hone_cli PRIVATE hone_driver)

add_executable(hone)
target_link_libraries(hone PRIVATE hone_main)
# CMake would pad the search path for libraries with an empty entry, which stands for the working folder.
set_target_properties(hone PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} BUILD_WITH_INSTALL_RPATH ON)
# Debian's LLVM folder has only a link to the library. Found through that, the package would not depend on its owner.
file(REAL_PATH ${LLVM_LIBRARY_DIR}/libLLVM.so llvm_library)
cmake_path(GET llvm_library PARENT_PATH llvm_folder)
if(NOT llvm_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  set_target_properties(hone PROPERTIES INSTALL_RPATH ${llvm_folder})
endif()
