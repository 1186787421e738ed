include("${CMAKE_CURRENT_LIST_DIR}/honeTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/honeAddModel.cmake")
