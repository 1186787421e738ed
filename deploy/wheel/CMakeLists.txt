# What the wheel holds besides the Python sources.
include(CMakePackageConfigHelpers)
include(../debian/CompiledIn.cmake)

if(HONE_BINARY)
  install(PROGRAMS ${HONE_BINARY} DESTINATION hone/bin)
else()
  install(TARGETS hone DESTINATION hone/bin)
endif()

set(VERSION_FILE ${CMAKE_CURRENT_BINARY_DIR}/honeConfigVersion.cmake)
write_basic_package_version_file(${VERSION_FILE} COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ../cmake/honeConfig.cmake ../cmake/honeAddModel.cmake honeTargets.cmake ${VERSION_FILE}
  DESTINATION ${SKBUILD_DATA_DIR}/share/cmake/hone)

set(LICENCES ${SKBUILD_METADATA_DIR}/licenses)
install(FILES ../debian/copyright DESTINATION ${LICENCES})
foreach(part ${HONE_COMPILED_IN})
  install(FILES /usr/share/doc/${part}/copyright DESTINATION ${LICENCES}/third-party RENAME ${part} OPTIONAL)
endforeach()
if(HONE_BUNDLED_LICENCES)
  install(DIRECTORY ${HONE_BUNDLED_LICENCES}/ DESTINATION ${LICENCES}/third-party)
endif()
