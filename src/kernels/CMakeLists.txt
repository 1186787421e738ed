# Tasks and their schedules. None of this links LLVM.

hone_library(task PUBLIC hone_graph hone_proto)
hone_library(target PUBLIC hone_graph hone_runtime)
hone_library(schedule PUBLIC hone_task hone_target)
hone_library(families FOLDERS families families/* PUBLIC hone_schedule)

# Machine code.

hone_library(cpu PUBLIC hone_target hone_proto PRIVATE llvm_api PkgConfig::Hwloc)
hone_library(code_builder FOLDERS codegen PUBLIC hone_target PRIVATE llvm_api)
hone_library(linker FOLDERS link PUBLIC hone_base hone_target
  PRIVATE lldCOFF lldELF lldMachO lldCommon llvm_api ${CMAKE_DL_LIBS})
hone_library(operator_kernels FOLDERS operators PUBLIC hone_code_builder)
hone_library(kernel_parts FOLDERS parts PUBLIC hone_code_builder hone_schedule)
hone_library(task_kernels FOLDERS layers families/*/kernel PUBLIC hone_families hone_kernel_parts)
