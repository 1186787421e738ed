# What `cmake --install` puts in place. The Debian package holds the same files.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The CMake package works from the build folder as well.
set(PACKAGE_FOLDER ${CMAKE_INSTALL_DATADIR}/cmake/hone)
set(PACKAGE_FILES honeConfig.cmake honeAddModel.cmake)
foreach(file ${PACKAGE_FILES})
  configure_file(cmake/${file} ${PROJECT_BINARY_DIR}/${file} COPYONLY)
endforeach()
write_basic_package_version_file(${PROJECT_BINARY_DIR}/honeConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
export(TARGETS hone NAMESPACE hone:: FILE ${PROJECT_BINARY_DIR}/honeTargets.cmake)

list(TRANSFORM PACKAGE_FILES PREPEND cmake/)
install(TARGETS hone EXPORT honeTargets)
if(TARGET hone_provider)
  install(TARGETS hone_provider DESTINATION lib)  # It finds the program in ../bin.
endif()
install(EXPORT honeTargets NAMESPACE hone:: DESTINATION ${PACKAGE_FOLDER})
install(FILES ${PACKAGE_FILES} ${PROJECT_BINARY_DIR}/honeConfigVersion.cmake DESTINATION ${PACKAGE_FOLDER})

# job_spec.proto is how the server stores a job, and no part of the protocol.
install(DIRECTORY ../proto/hone TYPE INCLUDE PATTERN job_spec.proto EXCLUDE)
install(DIRECTORY systemd/ DESTINATION lib/systemd/system)
install(FILES completion/hone.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME hone)
install(FILES completion/hone.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh looks in another folder under /usr than under /usr/local.
install(CODE "set(ZSH site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
    set(ZSH vendor-completions)
  endif()")
install(FILES completion/_hone DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/\${ZSH})

install(PROGRAMS make-secrets.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/hone)
install(PROGRAMS slurm/hone-workers.sh DESTINATION ${CMAKE_INSTALL_DATADIR}/hone/slurm)
install(DIRECTORY kubernetes DESTINATION ${CMAKE_INSTALL_DATADIR}/hone PATTERN secrets EXCLUDE)
install(FILES ../README.md ../CHANGELOG.md ../CONTRIBUTING.md ../LICENSE debian/copyright TYPE DOC)
include(debian/CompiledIn.cmake)
foreach(part ${HONE_COMPILED_IN})
  install(FILES /usr/share/doc/${part}/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party RENAME ${part} OPTIONAL)
endforeach()
install(DIRECTORY ../docs TYPE DOC)
install(DIRECTORY ../examples TYPE DOC PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)

include(debian/Package.cmake)
