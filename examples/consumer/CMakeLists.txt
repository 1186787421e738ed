cmake_minimum_required(VERSION 3.16)
project(classify C)
set(CMAKE_C_STANDARD 11)

find_package(hone REQUIRED)

# Once the model is tuned, add: LOCK tiny_mobilenet.lock CPUS haswell cascadelake STRICT
hone_add_model(net MODEL ../tiny_mobilenet.onnx)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE net)
