# The CMake package, which works from the build folder as well as installed.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(PACKAGE_FOLDER ${CMAKE_INSTALL_DATADIR}/cmake/hone)
set(PACKAGE_FILES honeConfig.cmake honeAddModel.cmake)
foreach(file ${PACKAGE_FILES})
  configure_file(cmake/${file} ${PROJECT_BINARY_DIR}/${file} COPYONLY)
endforeach()
write_basic_package_version_file(${PROJECT_BINARY_DIR}/honeConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
export(TARGETS hone NAMESPACE hone:: FILE ${PROJECT_BINARY_DIR}/honeTargets.cmake)

list(TRANSFORM PACKAGE_FILES PREPEND cmake/)
install(TARGETS hone EXPORT honeTargets)
install(EXPORT honeTargets NAMESPACE hone:: DESTINATION ${PACKAGE_FOLDER})
install(FILES ${PACKAGE_FILES} ${PROJECT_BINARY_DIR}/honeConfigVersion.cmake DESTINATION ${PACKAGE_FOLDER})
