hone_library(tuner SOURCES campaign.cc cost_model.cc features.cc report.cc surrogate.cc task_search.cc task_tuner.cc
  tuner.cc workbench.cc
  PUBLIC hone_log
  PRIVATE Eigen3::Eigen PkgConfig::XGBoost)
