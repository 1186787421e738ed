hone_library(model_trial PUBLIC hone_compiler PRIVATE hone_structure)
hone_library(trial PUBLIC hone_cpu hone_linker hone_task_kernels PRIVATE hone_model_trial hone_reference)
hone_library(worker FOLDERS . PUBLIC hone_farm_client hone_trial)
