// One TFLite operator, as its converter sees it.
#pragma once

#include <functional>
#include <map>

#include "src/import/operands.h"
#include "tflite_generated.h"

namespace hone {

template <typename T>
Shape ToShape(const flatbuffers::Vector<T>* values) {
  return values == nullptr ? Shape() : Shape(values->begin(), values->end());
}

// Quantized inputs arrive dequantized, and the importer quantizes the results as the file declares.
struct TfliteNode : Operands {
  const tfl::Operator& file;
  std::vector<DType> output_types;

  // An operator without its options table has every option at its default.
  template <typename Options>
  const Options& options() const {
    alignas(4) static constexpr std::array<uint8_t, 8> kEmptyTable = {4, 0, 4, 0, 4, 0, 0, 0};
    const bool present = file.options() != nullptr && file.options_type() == tfl::OptionsTraits<Options>::enum_value;
    return *static_cast<const Options*>(present ? file.options() : static_cast<const void*>(&kEmptyTable[4]));
  }
  // Applies a fused activation.
  TensorId Activate(TensorId x, int activation) const;
};

using TfliteConverter = std::function<TensorIds(const TfliteNode&)>;
using TfliteConverters = std::map<std::string, TfliteConverter>;

// By operator name.
void AddTfliteLayers(TfliteConverters& converters);
void AddTfliteArithmetic(TfliteConverters& converters);
void AddTfliteShaping(TfliteConverters& converters);

// The name of a builtin operator.
std::string TfliteOperatorName(int code);

}  // namespace hone
