// Sizes in the ONNX file. Those that are open become nodes that work them out from the inputs' shapes.
#pragma once

#include "src/model/graph/graph.h"
#include "src/quantize/onnx/writer.h"

namespace hone::quantize {

// Its tensors are int64, with one axis.
class OnnxSizes {
 public:
  // The writer must outlive it.
  explicit OnnxSizes(OnnxWriter& writer);
  OnnxSizes(const OnnxSizes&) = delete;
  OnnxSizes& operator=(const OnnxSizes&) = delete;

  // Each symbol must be given by one of these before a size uses it.
  void AddInput(const std::string& name, const IntList& open_axes);
  void Define(int symbol, const std::string& scalar);

  void DefineAsAxis(int symbol, const std::string& tensor, int64_t axis);
  // What is worked out between these two is forgotten, since it lies in a body.
  void BeginBody() { outside_.emplace_back(value_of_, open_lists_); }
  void EndBody();

  std::string List(const SizeList& sizes);
  std::string Reshaped(const std::string& x, const SizeList& shape, bool leads = false);

 private:
  std::string Add(const char* type, const std::vector<std::string>& inputs) {
    return writer_.Add(type, inputs, {}, /*leads=*/false);
  }
  std::string Quotient(const Size::Atom& atom, const std::string& a, const std::string& b);

  OnnxWriter& writer_;
  std::map<int, std::function<std::string()>> symbols_;
  SizeFolder<std::string> value_of_;
  std::map<SizeList, std::string> open_lists_;
  std::vector<std::pair<SizeFolder<std::string>, std::map<SizeList, std::string>>> outside_;
};

}  // namespace hone::quantize
