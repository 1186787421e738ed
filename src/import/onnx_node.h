// One ONNX node, as its converter sees it. Converters are spared protobuf's heavy headers.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "src/import/operands.h"

namespace hone {

struct OnnxNode : Operands {
  std::map<std::string, Array> numbers;  // Every attribute that is a number, a list of numbers or a tensor.
  std::map<std::string, std::string> texts;
  int64_t opset = 0;
  size_t output_count = 0;

  using Operands::Int;
  using Operands::Ints;
  bool Has(const std::string& name) const { return numbers.contains(name); }
  int64_t Int(const std::string& name, int64_t absent) const;
  float Float(const std::string& name, float absent) const;
  Shape Ints(const std::string& name, const Shape& absent) const {
    return Has(name) ? numbers.at(name).Ints() : absent;
  }
  std::string Text(const std::string& name, const std::string& absent) const {
    return texts.contains(name) ? texts.at(name) : absent;
  }
  // A list that was an attribute in early opsets, and is an optional input in later ones.
  Shape IntsFromEither(const std::string& name, size_t input) const {
    return has(input) ? Ints(input) : Ints(name, {});
  }
};

using OnnxConverter = std::function<TensorIds(const OnnxNode&)>;

struct OnnxConverters : std::map<std::string, OnnxConverter> {
  // For an operator with one output.
  void Add(const std::string& name, const std::function<TensorId(const OnnxNode&)>& convert) {
    (*this)[name] = [convert](const OnnxNode& n) { return TensorIds{convert(n)}; };
  }
};

// By operator type, with "com.microsoft." before those of that domain.
void AddOnnxArithmetic(OnnxConverters& converters);
void AddOnnxLayers(OnnxConverters& converters);
void AddOnnxShaping(OnnxConverters& converters);
void AddOnnxResize(OnnxConverters& converters);
// Builds on the others, so it goes last.
void AddOnnxQuantized(OnnxConverters& converters);

// From a TensorProto.DataType.
absl::StatusOr<DType> OnnxDType(int64_t type);

struct IntegerOperands {
  op::IntegerConv conv;
  std::optional<TensorId> padding;  // What to pad with, if that is known only at run time.
};

// A Conv node's attributes, applied to these operands in ONNX's layout.
TensorId OnnxConv(const OnnxNode& n, TensorId x, TensorId weights, std::optional<TensorId> bias,
                  const std::optional<IntegerOperands>& integer = std::nullopt);

}  // namespace hone
