add_subdirectory(dashboard)
hone_library(server FOLDERS .
  PUBLIC hone_dashboard hone_model_trial hone_tuner absl::synchronization
  PRIVATE hone_health_proto hone_rpc hone_structure hone_tuned_models gRPC::grpc++_reflection PkgConfig::Crypto PkgConfig::Httplib)
