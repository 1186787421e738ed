add_subdirectory(dashboard)

hone_library(server SOURCES
  dispatcher.cc extraction.cc gate.cc http.cc job.cc job_records.cc lane.cc listing.cc log_writer.cc metrics.cc
  model_times.cc planner.cc rpc_server.cc server.cc service.cc upload.cc worker_messages.cc
  PUBLIC hone_dashboard hone_tuner absl::synchronization
  PRIVATE hone_cpus hone_health_proto hone_import hone_rpc gRPC::grpc++_reflection PkgConfig::Crypto PkgConfig::Httplib)
