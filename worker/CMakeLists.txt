hone_library(worker SOURCES candidate.cc channel.cc guarded_buffer.cc sample_layer.cc trial_child.cc trial_process.cc
  PUBLIC hone_codegen hone_cpus)
