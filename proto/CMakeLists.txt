add_library(hone_proto STATIC
  hone/v1/task.proto hone/v1/schedule.proto hone/v1/operators.proto hone/v1/structure.proto hone/v1/trial.proto
  hone/v1/capacity.proto hone/v1/farm.proto hone/v1/job_spec.proto)
protobuf_generate(TARGET hone_proto LANGUAGE cpp IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR}
                  PROTOC_OUT_DIR ${PROJECT_BINARY_DIR}/generated)
target_include_directories(hone_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(hone_proto PUBLIC protobuf::libprotobuf)

add_library(hone_rpc STATIC hone/v1/farm.proto)
protobuf_generate(TARGET hone_rpc LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
                  PLUGIN "protoc-gen-grpc=${HONE_GRPC_PLUGIN}"
                  IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} PROTOC_OUT_DIR ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(hone_rpc PUBLIC hone_proto gRPC::grpc++)

# gRPC's own health service has no descriptors, which reflection needs to describe it.
find_path(HONE_GRPC_PROTOS grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED)
set(HEALTH ${PROJECT_BINARY_DIR}/generated/grpc/health/v1/health.pb)
add_custom_command(OUTPUT ${HEALTH}.cc ${HEALTH}.h
  COMMAND protobuf::protoc -I ${HONE_GRPC_PROTOS} --cpp_out ${PROJECT_BINARY_DIR}/generated grpc/health/v1/health.proto)
add_library(hone_health_proto STATIC ${HEALTH}.cc)
target_link_libraries(hone_health_proto PUBLIC hone_proto)

# ONNX's messages are generated here, since its library is tied to one protobuf. The importer needs their reflection.
find_file(HONE_ONNX_PROTO onnx/onnx.proto REQUIRED)
file(READ ${HONE_ONNX_PROTO} onnx_schema)
string(REPLACE "option optimize_for = LITE_RUNTIME;" "" onnx_schema "${onnx_schema}")
set(ONNX ${PROJECT_BINARY_DIR}/generated/onnx/onnx)
file(CONFIGURE OUTPUT ${ONNX}.proto CONTENT "${onnx_schema}" @ONLY)
add_custom_command(OUTPUT ${ONNX}.pb.cc ${ONNX}.pb.h DEPENDS ${ONNX}.proto
  COMMAND protobuf::protoc -I ${PROJECT_BINARY_DIR}/generated --cpp_out ${PROJECT_BINARY_DIR}/generated onnx/onnx.proto)
add_library(hone_onnx_proto STATIC ${ONNX}.pb.cc)
target_link_libraries(hone_onnx_proto PUBLIC hone_proto)
