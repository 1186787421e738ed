// One TFLite operator, as its converter sees it.
#pragma once

#include <functional>
#include <map>

#include "src/model/import/lowering/control.h"
#include "src/model/import/lowering/operands.h"
#include "src/model/import/tflite/options.h"

namespace hone {

// All of an operator but the tensors that it reads.
struct TfliteDetails {
  const tfl::Operator& file;
  TfliteOptions options;
  ControlNotes& control;
  // Adds the nodes of one of the subgraphs that it runs, and gives their results.
  std::function<TensorIds(size_t which, const TensorIds& arguments)> add_body;
  std::vector<DType> output_types;
  // How its inner values are quantized, where the file says so.
  std::vector<std::optional<Quantization>> intermediates;
  // What a converter leaves in the variables among its inputs, as they store it.
  std::map<size_t, TensorId> updates;
  // Its first input and its output are float32, and its second input is stored as integers.
  bool is_hybrid = false;
};

// Quantized inputs arrive dequantized, but for a bias, and the importer quantizes the results as the file declares.
class TfliteNode : public Operands {
 public:
  TfliteNode(GraphBuilder& builder, TensorIds inputs, TfliteDetails& its_details)
      : Operands(builder, std::move(inputs)), details(its_details) {}

  TfliteDetails& details;

  template <typename Table>
  TfliteOptions& options() const {
    return details.options.As<Table>();
  }
  // Applies the fused activation of these options.
  TensorId Activate(TensorId x, TfliteOptions& options) const;
  // The bias at input `index`, if there is one, of a product of `x` and `weights`.
  std::optional<TensorId> Bias(size_t index, TensorId x, TensorId weights) const;
};

using TfliteConverter = std::function<TensorIds(const TfliteNode&)>;
using TfliteConverters = std::map<std::string, TfliteConverter>;

// By operator name.
void AddTfliteArithmetic(TfliteConverters& converters);
void AddTfliteControl(TfliteConverters& converters);
void AddTfliteLayers(TfliteConverters& converters);
void AddTfliteMediaPipe(TfliteConverters& converters);
void AddTfliteSignals(TfliteConverters& converters);
void AddTfliteRecurrent(TfliteConverters& converters);
void AddTfliteShaping(TfliteConverters& converters);

// The name of a builtin operator.
std::string TfliteOperatorName(int code);

}  // namespace hone
