// One ONNX node, as its converter sees it. Converters are spared protobuf's heavy headers.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "src/model/import/lowering/control.h"
#include "src/model/import/lowering/element_type.h"
#include "src/model/import/lowering/operands.h"

namespace hone {

// A list of tensors, which exists only while a model is imported. Where its length is not known then, its items have
// one shape, and are a stack.
struct OnnxSequence {
  TensorIds items;
  std::optional<TensorId> stack;
};
// By the tensors that stand for them, whose values mean nothing.
using OnnxSequences = std::map<TensorId, OnnxSequence>;

// All of a node but the tensors that it reads.
struct OnnxDetails {
  ControlNotes& control;
  OnnxSequences& sequences;
  std::map<std::string, Array> numbers;  // Every attribute that is a number, a list of numbers or a tensor.
  std::map<std::string, ElementType> tensor_types;
  std::map<std::string, std::vector<std::string>> texts;
  std::set<std::string> unread;  // Attributes of any kind that no converter has asked for.

  std::function<TensorIds(const std::string& attribute, const TensorIds& arguments)> add_body;
  std::vector<ElementType::Narrowing> input_narrowings;
  std::vector<bool> outputs_read;
  bool is_read_as_stored = false;  // The first output goes to an operator that takes float16 without widening it.
  // Where a converter has said so. Other results are as narrow as the first input that is held in their type.
  std::map<size_t, ElementType::Narrowing> result_narrowings;
};

// An attribute counts as understood once it has been read, and a node with any other is unsupported. So read each one
// whatever the others say, or name it in Ignore with the reason.
class OnnxNode : public Operands {
 public:
  OnnxNode(GraphBuilder& builder, TensorIds inputs, int64_t version, OnnxDetails& details)
      : Operands(builder, std::move(inputs)), opset(version), details_(details) {}

  int64_t opset;

  // The same attributes, for a converter that is a step of another.
  OnnxNode WithInputs(TensorIds inputs) const { return {b, std::move(inputs), opset, details_}; }

  // For a step that has attributes of its own.
  OnnxDetails BlankDetails() const { return {details_.control, details_.sequences}; }

  using Operands::Int;
  using Operands::Ints;
  bool Has(const std::string& name) const { return details_.numbers.contains(name); }
  std::optional<Array> Numbers(const std::string& name) const;
  int64_t Int(const std::string& name, int64_t absent) const;
  bool Flag(const std::string& name, bool absent = false) const { return Int(name, absent ? 1 : 0) != 0; }
  float Float(const std::string& name, float absent) const;
  Shape Ints(const std::string& name, const Shape& absent) const;
  // A list that was an attribute in early opsets, and is an optional input in later ones.
  Shape IntsFromEither(const std::string& name, size_t input) const {
    return has(input) ? Ints(input) : Ints(name, {});
  }
  SizeList SizesFromEither(const std::string& name, size_t input) const {
    return has(input) ? Sizes(input) : SizeList(Ints(name, {}));
  }
  std::vector<std::string> Texts(const std::string& name) const;
  // One of `known`, whose first is the default.
  std::string Choice(const std::string& name, const std::vector<std::string>& known) const;
  // For an attribute of which hone has only the default.
  void Expect(const std::string& name, int64_t only) const;
  // For attributes that cannot change the result.
  void Ignore(std::initializer_list<const char*> names) const;

  // Adds the nodes of the graph in this attribute, and gives their results.
  TensorIds AddBody(const std::string& attribute, const TensorIds& arguments) const;
  ControlNotes& control() const { return details_.control; }
  // Null if the tensor stands for none.
  const OnnxSequence* SequenceBehind(TensorId id) const;
  TensorId StandInFor(OnnxSequence sequence) const;

  ElementType TypeOfInput(size_t index) const { return {b.dtype(in(index)), NarrowingOfInput(index)}; }
  ElementType TypeOfTensor(const std::string& attribute) const;
  void SetResultType(ElementType type, size_t output = 0) const { details_.result_narrowings[output] = type.narrowing; }
  bool IsReadAsStored() const { return details_.is_read_as_stored; }
  size_t output_count() const { return details_.outputs_read.size(); }
  bool IsOutputRead(size_t index) const { return index < output_count() && details_.outputs_read[index]; }

 private:
  ElementType::Narrowing NarrowingOfInput(size_t index) const;
  std::optional<Array> OneNumber(const std::string& name) const;

  OnnxDetails& details_;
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
void AddOnnxAttention(OnnxConverters& converters);
void AddOnnxBlocks(OnnxConverters& converters);
void AddOnnxControl(OnnxConverters& converters);
void AddOnnxEinsum(OnnxConverters& converters);
void AddOnnxGridSample(OnnxConverters& converters);
void AddOnnxGroupQuery(OnnxConverters& converters);
void AddOnnxLayers(OnnxConverters& converters);
void AddOnnxNormalizations(OnnxConverters& converters);
void AddOnnxRecurrent(OnnxConverters& converters);
void AddOnnxResize(OnnxConverters& converters);
void AddOnnxShaping(OnnxConverters& converters);
void AddOnnxRandom(OnnxConverters& converters);
void AddOnnxRoiAlign(OnnxConverters& converters);
void AddOnnxRotary(OnnxConverters& converters);
void AddOnnxSequences(OnnxConverters& converters);
void AddOnnxSignals(OnnxConverters& converters);
void AddOnnxWindows(OnnxConverters& converters);
// These build on the others, so they go last.
void AddOnnxQuantized(OnnxConverters& converters);
void AddOnnxFused(OnnxConverters& converters);

// The sequence as one tensor. Fails if it has no items, or if their shapes differ.
TensorId StackOf(GraphBuilder& b, const OnnxSequence& sequence);

// From a TensorProto.DataType.
absl::StatusOr<ElementType> OnnxElementType(int64_t type);

// The axes of the first input from `first` on.
Shape AxesFrom(const OnnxNode& n, int64_t first);

struct IntegerOperands {
  op::IntegerConv conv;
  std::optional<TensorId> padding;  // What to pad with, if that is known only at run time.
  // In place of both, if the weights arrive at run time: the zero points of the input and of the weights, as int32.
  std::optional<std::array<std::optional<TensorId>, 2>> arriving;
};

// A Conv node's attributes, applied to these operands in ONNX's layout.
TensorId OnnxConv(const OnnxNode& n, TensorId x, TensorId weights, std::optional<TensorId> bias,
                  const std::optional<IntegerOperands>& integer = std::nullopt);

// Inputs: left, right, their scales, their zero points, and a float bias.
TensorId MatMulIntegerToFloat(const OnnxNode& n);

}  // namespace hone
