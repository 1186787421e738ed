# hone_add_model(<name> MODEL <file> [LOCK <file>] [CPUS <cpu>...] [THREADS <n>] [SHAPES <input>=<sizes>...]
#                [DIMS <axis>=<sizes>...] [MAX_EXTRA_WEIGHTS <size>] [DEPENDS <file>...] [STRICT] [WEIGHTS_FILE])
#
# Defines the static library target <name>, whose header is <name>.h. It is built again when the model, the lock file,
# a file in DEPENDS (such as ONNX external data) or hone itself changes. The target's property HONE_WEIGHTS_FILE is
# where the weights are if they lie outside the library. It is for the toolchain's platform: macOS, Windows, or else Linux.
function(hone_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "STRICT;WEIGHTS_FILE" "MODEL;LOCK;THREADS;MAX_EXTRA_WEIGHTS" "CPUS;SHAPES;DIMS;DEPENDS")
  if(ARG_UNPARSED_ARGUMENTS OR ARG_KEYWORDS_MISSING_VALUES OR NOT ARG_MODEL)
    message(FATAL_ERROR "hone_add_model(${name}) takes MODEL <file>, and optionally LOCK <file>, CPUS <cpu>..., "
                        "THREADS <n>, SHAPES <input>=<sizes>..., DIMS <axis>=<sizes>..., MAX_EXTRA_WEIGHTS <size>, "
                        "DEPENDS <file>..., STRICT and WEIGHTS_FILE")
  endif()
  get_filename_component(model "${ARG_MODEL}" ABSOLUTE)
  string(MAKE_C_IDENTIFIER "${name}" symbol)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.hone")
  set(sources "${model}" ${ARG_DEPENDS})
  set(arguments build "${model}" --name ${symbol} --output-dir "${folder}" --brief)
  if(ARG_LOCK)
    get_filename_component(lock "${ARG_LOCK}" ABSOLUTE)
    list(APPEND sources "${lock}")
    list(APPEND arguments --lock "${lock}")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT ARG_CPUS)
    message(FATAL_ERROR "hone_add_model(${name}) needs CPUS when cross-compiling")
  endif()
  foreach(cpu IN LISTS ARG_CPUS)
    list(APPEND arguments --cpu "${cpu}")
  endforeach()
  foreach(shape IN LISTS ARG_SHAPES)
    list(APPEND arguments --shape "${shape}")
  endforeach()
  foreach(dim IN LISTS ARG_DIMS)
    list(APPEND arguments --dim "${dim}")
  endforeach()
  if(ARG_THREADS)
    list(APPEND arguments --threads ${ARG_THREADS})
  endif()
  if(DEFINED ARG_MAX_EXTRA_WEIGHTS)
    list(APPEND arguments --max-extra-weights "${ARG_MAX_EXTRA_WEIGHTS}")
  endif()
  if(ARG_STRICT)
    list(APPEND arguments --strict)
  endif()
  if(CMAKE_SYSTEM_NAME STREQUAL Windows)
    set(platform windows)
    set(outputs ${symbol}.lib ${symbol}.dll ${symbol}.dll.lib ${symbol}.h)
  elseif(CMAKE_SYSTEM_NAME STREQUAL Darwin)
    if(CMAKE_OSX_ARCHITECTURES MATCHES ";")
      message(FATAL_ERROR "hone_add_model(${name}) builds for one architecture. Configure once for each, and join the results with lipo")
    endif()
    set(platform macos)
    set(outputs lib${symbol}.a lib${symbol}.dylib ${symbol}.h)
  elseif(APPLE OR WIN32 OR CYGWIN)
    message(FATAL_ERROR "hone_add_model(${name}) builds for Linux, Darwin and Windows, and not for ${CMAKE_SYSTEM_NAME}")
  else()
    set(platform linux)
    set(outputs lib${symbol}.a lib${symbol}.so ${symbol}.h)
  endif()
  list(APPEND arguments --platform ${platform})
  list(TRANSFORM outputs PREPEND "${folder}/")
  list(GET outputs 0 static_library)
  if(ARG_WEIGHTS_FILE)
    list(APPEND arguments --weights-file)
    list(APPEND outputs "${folder}/${symbol}.weights")
  endif()

  # It runs in its own folder, so that no stray hone.db decides the code.
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT ${outputs}
    COMMAND hone::hone ${arguments}
    DEPENDS ${sources} "$<TARGET_FILE:hone::hone>"
    WORKING_DIRECTORY "${folder}"
    COMMENT "Building model ${name} with hone"
    VERBATIM)
  add_custom_target(${symbol}_hone_build ALL DEPENDS "${static_library}")
  add_library(${name} STATIC IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION "${static_library}"
    HONE_WEIGHTS_FILE "${folder}/${symbol}.weights"
    INTERFACE_INCLUDE_DIRECTORIES "${folder}")
  add_dependencies(${name} ${symbol}_hone_build)
  if(ARG_THREADS GREATER 1 AND platform STREQUAL linux)
    set_property(TARGET ${name} PROPERTY INTERFACE_LINK_LIBRARIES -pthread)
  endif()
endfunction()
