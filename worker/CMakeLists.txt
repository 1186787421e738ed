hone_library(worker SOURCES candidate.cc channel.cc guarded_buffer.cc trial_child.cc trial_process.cc
  PUBLIC hone_codegen hone_cpus)

# The gRPC client around it.
hone_library(farm_worker SOURCES connection.cc cores.cc farm_worker.cc host.cc
  PUBLIC hone_worker
  PRIVATE hone_rpc)
