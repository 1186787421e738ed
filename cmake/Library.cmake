add_library(hone_options INTERFACE)
target_include_directories(hone_options INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(hone_options SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
# Fused multiply-adds would make the reference round differently from one host to another.
# Designated initializers leave fields at their defaults on purpose.
target_compile_options(hone_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                                              $<$<BOOL:${HONE_WERROR}>:-Werror>)
# GCC 12 reports overlaps and uninitialised reads inside the standard library that cannot happen (GCC bugs 105329, 80635).
target_compile_options(hone_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

# hone_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...]) defines hone_NAME. Link lists enforce the layering.
function(hone_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(hone_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(hone_${name} PUBLIC hone_options ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
