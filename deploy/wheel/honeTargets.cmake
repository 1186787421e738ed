# pip puts the `hone` command in the same prefix as this package.
if(NOT TARGET hone::hone)
  get_filename_component(_hone_command "${CMAKE_CURRENT_LIST_DIR}/../../../bin/hone" ABSOLUTE)
  add_executable(hone::hone IMPORTED)
  set_target_properties(hone::hone PROPERTIES IMPORTED_LOCATION "${_hone_command}")
  unset(_hone_command)
endif()
