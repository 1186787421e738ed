# One script: Debian's Chart.js, then ours in the order in which each needs the others.
find_file(HONE_CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js REQUIRED)
set(SCRIPTS widgets.js format.js api.js charts.js overview.js model.js task.js compare.js capacity.js farm.js main.js)
list(TRANSFORM SCRIPTS PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/web/)
set(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/dashboard.js)
add_custom_command(OUTPUT ${SCRIPT} DEPENDS ${HONE_CHART_JS} ${SCRIPTS}
  COMMAND cat ${HONE_CHART_JS} ${SCRIPTS} > ${SCRIPT} VERBATIM)
set_source_files_properties(page.cc PROPERTIES
  OBJECT_DEPENDS "${SCRIPT};${CMAKE_CURRENT_SOURCE_DIR}/web/index.html;${CMAKE_CURRENT_SOURCE_DIR}/web/style.css"
  COMPILE_DEFINITIONS "HONE_WEB_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/web\";HONE_DASHBOARD_SCRIPT=\"${SCRIPT}\"")

hone_library(dashboard FOLDERS .
  PUBLIC hone_schedule_book hone_task_kernels hone_tuning_log nlohmann_json::nlohmann_json
  PRIVATE absl::synchronization ZLIB::ZLIB)
