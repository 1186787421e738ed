hone_library(tuner SOURCES cost_model.cc features.cc task_search.cc task_tuner.cc tuner.cc
  PUBLIC hone_log
  PRIVATE PkgConfig::XGBoost)
