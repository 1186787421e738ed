// The nodes and values of an ONNX file, those of its bodies included, each under a number.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/onnx.pb.h"
#include "src/model/import/onnx/tensor.h"
#include "src/model/import/session.h"

namespace hone {

// It points into the file's messages.
struct OnnxListing {
  struct Value {
    std::string name;  // Two bodies may use the same.
    const onnx::TensorProto* initializer = nullptr;
    const onnx::SparseTensorProto* sparse_initializer = nullptr;
    const onnx::TypeProto::Tensor* declared = nullptr;
    bool is_read = false;
    bool is_read_as_stored = false;  // By an operator that takes float16 without widening it.
  };
  struct Operator {
    const onnx::NodeProto* file;
    std::map<std::string, FileBody> bodies;  // By attribute.
  };

  std::vector<Value> values;
  // After a node's own inputs come those that its bodies read from outside.
  std::vector<FileNode> nodes;
  std::vector<Operator> operators;  // One for each node.
  FileBody main;

  // The values that one branch of an If in the main graph alone reads, each with a number for that branch.
  std::map<int, int> ReadInOneBranch() const;
};

bool IsDefaultDomain(const std::string& domain);
absl::StatusOr<OnnxListing> ListOnnxGraph(const onnx::GraphProto& graph);

}  // namespace hone
