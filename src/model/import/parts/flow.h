// How values flow among the nodes of an ONNX model's main graph. Both go by their numbers in the OnnxListing.
//
// Some nodes *float*: they have no place of their own, and go wherever their readers go. Those have one reader, and
// are a DequantizeLinear or work on constants alone. So a quantized group is never cut before its operator:
//
//    x --> [Dequantize] --> Conv <-- [Dequantize] <-- weights        The only *source* of Conv is x.
#pragma once

#include <set>

#include "onnx/onnx.pb.h"
#include "src/model/import/onnx/listing.h"

namespace hone {

class OnnxFlow {
 public:
  // The model must outlive it. With `shares_constants`, nodes on constants float even if they have several readers.
  static absl::StatusOr<OnnxFlow> Of(const onnx::ModelProto& model, bool shares_constants);

  const onnx::ModelProto& model() const { return *model_; }
  const OnnxListing& listing() const { return listing_; }
  // Makers come before their readers.
  const std::vector<int>& order() const { return order_; }
  const FileNode& node(int number) const { return listing_.nodes[number]; }
  const onnx::NodeProto& proto(int number) const { return *listing_.operators[number].file; }
  const std::string& name(int value) const { return listing_.values[value].name; }

  // -1 for an input or an initializer.
  int maker(int value) const { return makers_[value]; }
  const std::set<int>& readers(int value) const { return readers_[value]; }
  bool is_output(int value) const { return outputs_.contains(value); }
  bool is_initializer(int value) const;

  // These nodes no longer float.
  void Anchor(const std::set<int>& nodes);
  bool floats(int node) const { return node >= 0 && floats_[node]; }
  // What a node reads, itself or through floating ones, apart from initializers.
  const std::set<int>& sources(int node) const { return sources_[node]; }
  // With the floating ones that they read, in order.
  std::vector<int> WithFloating(std::set<int> nodes) const;

 private:
  bool MayFloat(int node) const;

  const onnx::ModelProto* model_ = nullptr;
  bool shares_constants_ = false;
  OnnxListing listing_;
  std::vector<int> order_;
  std::vector<int> makers_;
  std::vector<std::set<int>> readers_;
  std::set<int> outputs_;
  std::vector<bool> floats_;
  std::vector<std::set<int>> sources_;
};

// Gives each reader of a DequantizeLinear its own, as onnxruntime does before it asks a provider. The copies go last.
void DuplicateDequantizing(onnx::GraphProto& graph);

inline bool IsDequantize(const onnx::NodeProto& node) { return node.op_type() == "DequantizeLinear"; }
inline bool IsQuantize(const onnx::NodeProto& node) { return node.op_type() == "QuantizeLinear"; }

}  // namespace hone
