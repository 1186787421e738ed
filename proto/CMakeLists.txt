add_library(hone_proto STATIC hone/v1/task.proto hone/v1/schedule.proto hone/v1/trial.proto)
protobuf_generate(TARGET hone_proto LANGUAGE cpp IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR}
                  PROTOC_OUT_DIR ${PROJECT_BINARY_DIR}/generated)
target_include_directories(hone_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(hone_proto PUBLIC protobuf::libprotobuf)
