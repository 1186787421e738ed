#include "src/model/structure/operators.h"

#include <utility>

#include "absl/strings/str_replace.h"

namespace hone::structure {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// As a layer has at most.
constexpr int64_t kMaxChannels = 1 << 24;

// One list of each kind's fields, by their names in operators.proto, serves a Writer and a Reader. Fields that only
// passes fill in are in none.
template <typename Archive, typename Kind>
bool Fields([[maybe_unused]] Archive& a, [[maybe_unused]] Kind& x) {
  if constexpr (std::is_same_v<Kind, Operation>)
    return a("op", x.op) && a("dtype", x.dtype) && a("args", x.args) && a("immediate", x.immediate);
  if constexpr (std::is_same_v<Kind, Quantization>)
    return a.Channels("scales", x.scales) && a.Channels("zero_points", x.zero_points) && a("axis", x.axis);
  if constexpr (std::is_same_v<Kind, SizedWindowAxis>)
    return a("kernel", x.kernel) && a("stride", x.stride) && a("dilation", x.dilation) &&
           a("pad_before", x.pad_before) && a("pad_after", x.pad_after);
  if constexpr (std::is_same_v<Kind, op::IntegerConv>)
    return a("input_zero_point", x.input_zero_point) && a.Channels("weight_zero_points", x.weight_zero_points);
  if constexpr (std::is_same_v<Kind, op::Pool::Margin>) return a("before", x.before) && a("after", x.after);
  if constexpr (std::is_same_v<Kind, op::Resize::Axis>) return a("size", x.size) && a("scale", x.scale);
  if constexpr (std::is_same_v<Kind, op::Map>) return a("formula", x.formula);
  if constexpr (std::is_same_v<Kind, op::Clamp>) return a("min", x.min) && a("max", x.max);
  if constexpr (std::is_same_v<Kind, op::Quantize>)
    return a("quantization", x.quantization) && a("dtype", x.dtype) && a("min", x.min) && a("max", x.max);
  if constexpr (std::is_same_v<Kind, op::Dequantize>) return a("quantization", x.quantization);
  if constexpr (std::is_same_v<Kind, op::DequantizeBlocks>)
    return a("axis", x.axis) && a("block", x.block) && a("bits", x.bits) && a("may_round_input", x.may_round_input);
  if constexpr (std::is_same_v<Kind, op::Conv>)
    return a("window", x.window) && a("groups", x.groups) && a("dense", x.dense) && a("integer", x.integer);
  if constexpr (std::is_same_v<Kind, op::Pool>)
    return a("kind", x.kind) && a("window", x.window) && a("counted", x.counted);
  if constexpr (std::is_same_v<Kind, op::Reduce>)
    return a("kind", x.kind) && a("first_axis", x.first_axis) && a("end_axis", x.end_axis);
  if constexpr (std::is_same_v<Kind, op::CumulativeSum>) return a("axis", x.axis);
  if constexpr (std::is_same_v<Kind, op::ArgExtreme>)
    return a("axis", x.axis) && a("minimum", x.minimum) && a("last", x.last);
  if constexpr (std::is_same_v<Kind, op::Resize>)
    return a("mode", x.mode) && a("multiplies", x.multiplies) && a("axes", x.axes);
  if constexpr (std::is_same_v<Kind, op::Reshape>) return a("shape", x.shape);
  if constexpr (std::is_same_v<Kind, op::Transpose>) return a("permutation", x.permutation);
  if constexpr (std::is_same_v<Kind, op::Slice>)
    return a("starts", x.starts) && a("steps", x.steps) && a("shape", x.shape);
  if constexpr (std::is_same_v<Kind, op::Pad>) return a("before", x.before) && a("after", x.after);
  if constexpr (std::is_same_v<Kind, op::Concat>) return a("axis", x.axis);
  if constexpr (std::is_same_v<Kind, op::Gather>) return a("axis", x.axis);
  if constexpr (std::is_same_v<Kind, op::GatherNd>) return a("batch_axes", x.batch_axes);
  if constexpr (std::is_same_v<Kind, op::ScatterNd>) return a("combine", x.combine);
  if constexpr (std::is_same_v<Kind, op::TopK>) return a("k", x.k) && a("largest", x.largest);
  if constexpr (std::is_same_v<Kind, op::NonMaxSuppression>)
    return a("most_per_class", x.most_per_class) && a("centered_boxes", x.centered_boxes);
  if constexpr (std::is_same_v<Kind, op::SelectDetections>)
    return a("max_detections", x.max_detections) && a("classes_per_detection", x.classes_per_detection) &&
           a("detections_per_class", x.detections_per_class) && a("per_class", x.per_class) &&
           a("score_threshold", x.score_threshold) && a("iou_threshold", x.iou_threshold);
  if constexpr (std::is_same_v<Kind, op::LoopStart>) return a("turns", x.turns) && a("sequences", x.sequences);
  if constexpr (std::is_same_v<Kind, op::LoopEnd>) return a("turns", x.turns);
  if constexpr (std::is_same_v<Kind, op::ReadState>) return a("offset", x.offset);
  if constexpr (std::is_same_v<Kind, op::WriteState>) return a("offset", x.offset);
  if constexpr (std::is_same_v<Kind, op::Sizes>)
    return a("dtype", x.dtype) && a("shape", x.shape) && a("values", x.values);
  if constexpr (std::is_same_v<Kind, op::DefineSize>) return a("symbol", x.symbol);
  return std::is_same_v<Kind, op::MatMul>;
}

const FieldDescriptor* FieldNamed(const Message& message, const char* name) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  HONE_CHECK(field != nullptr);
  return field;
}

// The member of Operator's `kind`. Null if there is none.
const FieldDescriptor* FieldFor(const Op& op) {
  return v1::Operator::descriptor()->FindFieldByName(absl::StrReplaceAll(Name(op), {{"-", "_"}}));
}

class Writer {
 public:
  Writer(Message& message, SizeWriter& sizes) : message_(message), fields_(*message.GetReflection()), sizes_(sizes) {}

  template <typename Value>
  bool operator()(const char* name, Value& value) {
    const FieldDescriptor* field = FieldNamed(message_, name);
    if constexpr (std::ranges::range<Value>) {
      return std::ranges::all_of(value, [&](auto& each) { return Put(field, each); });
    } else if constexpr (requires { value.has_value(); }) {
      return !value || Put(field, *value);
    } else {
      return Put(field, value);
    }
  }

  template <typename Value>
  bool Channels(const char* name, std::vector<Value>& values) {
    if (values.empty()) return false;
    int64_t count = std::ssize(values);
    auto [lowest, highest] = std::ranges::minmax(values);
    // With one scale for all, that of a bias stays the product of its layer's input's and weights'.
    if constexpr (std::is_same_v<Value, float>) lowest = highest;
    Writer ends(*fields_.MutableMessage(&message_, FieldNamed(message_, name)), sizes_);
    return ends("count", count) && ends("lowest", lowest) && ends("highest", highest);
  }

 private:
  // Sets the field, or adds to it if it is repeated.
  template <typename Value>
  bool Put(const FieldDescriptor* field, Value& value) {
    if constexpr (std::is_class_v<Value>) {
      Message& inner =
          field->is_repeated() ? *fields_.AddMessage(&message_, field) : *fields_.MutableMessage(&message_, field);
      if constexpr (std::is_same_v<Value, Size>) {
        inner.CopyFrom(sizes_.Write(value));
      } else {
        Writer writer(inner, sizes_);
        return Fields(writer, value);
      }
    } else if constexpr (std::is_enum_v<Value>) {
      fields_.SetEnumValue(&message_, field, static_cast<int>(value));
    } else if constexpr (std::is_same_v<Value, bool>) {
      fields_.SetBool(&message_, field, value);
    } else if constexpr (std::is_same_v<Value, float>) {
      fields_.SetFloat(&message_, field, value);
    } else {
      field->is_repeated() ? fields_.AddInt64(&message_, field, value) : fields_.SetInt64(&message_, field, value);
    }
    return true;
  }

  Message& message_;
  const Reflection& fields_;
  SizeWriter& sizes_;
};

class Reader {
 public:
  Reader(const Message& message, const SizeReader& sizes)
      : message_(message), fields_(*message.GetReflection()), sizes_(sizes) {}

  template <typename Value>
  bool operator()(const char* name, Value& value) {
    const FieldDescriptor* field = FieldNamed(message_, name);
    if constexpr (std::ranges::range<Value>) {
      const int count = fields_.FieldSize(message_, field);
      if constexpr (requires { value.resize(0); }) value.resize(count);
      int index = 0;
      return std::ssize(value) == count &&
             std::ranges::all_of(value, [&](auto& each) { return Get(field, index++, each); });
    } else if constexpr (requires { value.has_value(); }) {
      return !fields_.HasField(message_, field) || Get(field, 0, value.emplace());
    } else {
      return Get(field, 0, value);
    }
  }

  template <typename Value>
  bool Channels(const char* name, std::vector<Value>& values) {
    int64_t count = 0;
    Value lowest = 0;
    Value highest = 0;
    Reader ends(fields_.GetMessage(message_, FieldNamed(message_, name)), sizes_);
    if (!ends("count", count) || !ends("lowest", lowest) || !ends("highest", highest) || count < 1 ||
        count > kMaxChannels)
      return false;
    values.assign(count, highest);
    values.front() = lowest;
    return true;
  }

 private:
  // `index` counts only if the field is repeated.
  template <typename Value>
  bool Get(const FieldDescriptor* field, int index, Value& value) {
    if constexpr (std::is_class_v<Value>) {
      const Message& inner = field->is_repeated() ? fields_.GetRepeatedMessage(message_, field, index)
                                                  : fields_.GetMessage(message_, field);
      if constexpr (std::is_same_v<Value, Size>) {
        const std::optional<Size> size = sizes_.Read(dynamic_cast<const v1::Size&>(inner));
        value = size.value_or(0);
        return size.has_value();
      } else {
        Reader reader(inner, sizes_);
        return Fields(reader, value);
      }
    } else if constexpr (std::is_enum_v<Value>) {
      const int number = fields_.GetEnumValue(message_, field);
      if (field->enum_type()->FindValueByNumber(number) == nullptr) return false;
      value = static_cast<Value>(number);
    } else if constexpr (std::is_same_v<Value, bool>) {
      value = fields_.GetBool(message_, field);
    } else if constexpr (std::is_same_v<Value, float>) {
      value = fields_.GetFloat(message_, field);
    } else {
      value = static_cast<Value>(field->is_repeated() ? fields_.GetRepeatedInt64(message_, field, index)
                                                      : fields_.GetInt64(message_, field));
    }
    return true;
  }

  const Message& message_;
  const Reflection& fields_;
  const SizeReader& sizes_;
};

template <size_t... kIndices>
std::map<int, Op> OpsByFieldNumber(std::index_sequence<kIndices...>) {
  std::map<int, Op> ops;
  for (const Op& op : {Op(std::in_place_index<kIndices>)...}) {
    if (const FieldDescriptor* field = FieldFor(op)) ops.emplace(field->number(), op);
  }
  return ops;
}

}  // namespace

absl::StatusOr<v1::Operator> WriteOperator(Op op, SizeWriter& sizes) {
  v1::Operator written;
  if (const FieldDescriptor* field = FieldFor(op)) {
    Writer writer(*v1::Operator::GetReflection()->MutableMessage(&written, field), sizes);
    if (std::visit([&](auto& kind) { return Fields(writer, kind); }, op)) return written;
  }
  return Unsupported("a structure cannot hold the operator ", Name(op));
}

absl::StatusOr<Op> ReadOperator(const v1::Operator& written, const SizeReader& sizes) {
  static const auto& blanks =
      *new std::map<int, Op>(OpsByFieldNumber(std::make_index_sequence<std::variant_size_v<Op>>()));
  if (const auto blank = blanks.find(written.kind_case()); blank != blanks.end()) {
    Op op = blank->second;
    Reader reader(v1::Operator::GetReflection()->GetMessage(written, FieldFor(op)), sizes);
    if (std::visit([&](auto& kind) { return Fields(reader, kind); }, op)) return op;
  }
  return Invalid("an operator is malformed");
}

}  // namespace hone::structure
