add_library(hone_options INTERFACE)
target_include_directories(hone_options SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
# Fused multiply-adds would make the reference round differently from one host to another.
# Designated initializers leave fields at their defaults on purpose.
target_compile_options(hone_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                                              $<$<BOOL:${HONE_WERROR}>:-Werror>)
# GCC 12 reports overlaps and uninitialised reads inside the standard library that cannot happen (GCC bugs 105329, 80635).
target_compile_options(hone_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
# In a unity build it takes each source for a header, whose structs must have no fields of private types.
target_compile_options(hone_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)

# Most of a file's compile time goes to templates that its neighbours instantiate too, so each folder is compiled as one
# piece, at a fifth of the cost. Private names must therefore differ between the files of a folder.
function(hone_compile_together folder)
  string(MAKE_C_IDENTIFIER ${folder} piece)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${piece})
endfunction()

# hone_library(NAME [FOLDERS ...] [SOURCES ...] [EXCLUDE ...] [PUBLIC ...] [PRIVATE ...]) defines hone_NAME.
#
# It holds the .cc and .h files that lie directly in FOLDERS (default: NAME), which may be patterns, with SOURCES and
# without EXCLUDE. The repository's root is on no include path. Each library shows its headers through links in a folder
# of its own instead, so including a header of a library that is not linked fails to compile.
function(hone_library name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;SOURCES;EXCLUDE;PUBLIC;PRIVATE" ${ARGN})
  if(NOT ARG_FOLDERS)
    set(ARG_FOLDERS ${name})
  endif()
  set(files)
  foreach(folder ${ARG_FOLDERS})
    file(GLOB found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cc ${folder}/*.h)
    list(APPEND files ${found})
    hone_compile_together(${folder} ${found})
  endforeach()
  list(REMOVE_ITEM files ${ARG_EXCLUDE})

  set(include_folder ${PROJECT_BINARY_DIR}/include/${name})
  file(REMOVE_RECURSE ${include_folder})
  set(headers ${files})
  list(FILTER headers INCLUDE REGEX "[.]h$")
  foreach(header ${headers})
    cmake_path(ABSOLUTE_PATH header NORMALIZE)
    cmake_path(RELATIVE_PATH header BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE as_included)
    cmake_path(GET as_included PARENT_PATH parent)
    file(MAKE_DIRECTORY ${include_folder}/${parent})
    file(CREATE_LINK ${header} ${include_folder}/${as_included} SYMBOLIC)
  endforeach()

  add_library(hone_${name} STATIC ${files} ${ARG_SOURCES})
  set_target_properties(hone_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(hone_${name} PUBLIC ${include_folder})
  target_link_libraries(hone_${name} PUBLIC hone_options ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
