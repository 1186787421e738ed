# onnxruntime's plugin provider. It is loaded into other programs, so it needs no library but libc.
if(HONE_FUZZ)  # A host could not load a library with sanitizers.
  return()
endif()
if(SKBUILD)  # No `./dev` has fetched the headers.
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(HONE_ONNXRUNTIME ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime)
  execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/deploy/conda.py --alone ${HONE_ONNXRUNTIME}
                          ${CMAKE_CURRENT_SOURCE_DIR}/conda.txt)
endif()
find_path(HONE_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h HINTS ${HONE_ONNXRUNTIME}/include NO_CMAKE_FIND_ROOT_PATH
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_path(HONE_PROTOZERO protozero/pbf_writer.hpp)
if(NOT HONE_ONNXRUNTIME_HEADERS OR NOT HONE_PROTOZERO)
  message(WARNING "The provider for onnxruntime is left out. It needs protozero, and the headers of onnxruntime 1.24 "
                  "or later under HONE_ONNXRUNTIME.")
  return()
endif()

hone_library(provider_code FOLDERS . EXCLUDE factory.cc PUBLIC hone_runtime nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(hone_provider_code SYSTEM PUBLIC ${HONE_ONNXRUNTIME_HEADERS} ${HONE_PROTOZERO})

add_library(hone_provider MODULE factory.cc)
target_link_libraries(hone_provider PRIVATE hone_provider_code)
target_compile_definitions(hone_provider PRIVATE HONE_VERSION="${PROJECT_VERSION}")
target_link_options(hone_provider PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--gc-sections)
set_target_properties(hone_runtime hone_provider_code hone_provider PROPERTIES POSITION_INDEPENDENT_CODE ON)
set_target_properties(hone_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(hone hone_provider)
