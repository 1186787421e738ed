# The search links neither LLVM nor gRPC.
hone_library(tuning_log FOLDERS log PUBLIC hone_records PRIVATE SQLite::SQLite3)
hone_library(tuner FOLDERS . PUBLIC hone_families hone_tuning_log PRIVATE Eigen3::Eigen PkgConfig::XGBoost)

hone_library(tuned_models FOLDERS models PUBLIC hone_import hone_schedule_book hone_tuning_log
  PRIVATE hone_passes hone_structure)
hone_library(capacity PUBLIC hone_tuned_models PRIVATE hone_structure Eigen3::Eigen)
