add_subdirectory(dashboard)
hone_library(server FOLDERS .
  PUBLIC hone_capacity hone_dashboard hone_tuned_models hone_tuner absl::synchronization
  PRIVATE hone_health_proto hone_rpc gRPC::grpc++_reflection PkgConfig::Crypto PkgConfig::Httplib)
