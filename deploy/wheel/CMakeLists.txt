# What the wheel holds besides the Python sources.
include(CMakePackageConfigHelpers)
include(../debian/CompiledIn.cmake)

if(HONE_BUNDLE)
  install(DIRECTORY ${HONE_BUNDLE}/bin ${HONE_BUNDLE}/lib DESTINATION hone USE_SOURCE_PERMISSIONS)
  set(HONE_COMPILED_IN grpc-proto libcsv3 libjs-chart.js libonnx-dev libprotozero-dev libstb-dev)  # The rest are conda-forge's.
else()
  install(TARGETS hone DESTINATION hone/bin)
  if(TARGET hone_provider)
    install(TARGETS hone_provider DESTINATION hone/lib)
  endif()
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
if(HONE_BUNDLE)
  install(DIRECTORY ${HONE_BUNDLE}/licences/ DESTINATION ${LICENCES}/third-party)
endif()
