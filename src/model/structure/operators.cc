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
bool Fields(auto& a, Operation& x) {
  return a("op", x.op) && a("dtype", x.dtype) && a("args", x.args) && a("immediate", x.immediate);
}
bool Fields(auto& a, Quantization& x) {
  return a.Channels("scales", x.scales) && a.Channels("zero_points", x.zero_points) && a("axis", x.axis);
}
bool Fields(auto& a, SizedWindowAxis& x) {
  return a("kernel", x.kernel) && a("stride", x.stride) && a("dilation", x.dilation) && a("pad_before", x.pad_before) &&
         a("pad_after", x.pad_after);
}
bool Fields(auto& a, op::IntegerConv& x) {
  return a("input_zero_point", x.input_zero_point) && a.Channels("weight_zero_points", x.weight_zero_points);
}
bool Fields(auto& a, op::Pool::Margin& x) { return a("before", x.before) && a("after", x.after); }
bool Fields(auto& a, op::Resize::Axis& x) { return a("size", x.size) && a("scale", x.scale); }
bool Fields(auto& a, op::Map& x) { return a("formula", x.formula); }
bool Fields(auto& a, op::Clamp& x) { return a("min", x.min) && a("max", x.max); }
bool Fields(auto& a, op::Quantize& x) {
  return a("quantization", x.quantization) && a("dtype", x.dtype) && a("min", x.min) && a("max", x.max);
}
bool Fields(auto& a, op::Dequantize& x) { return a("quantization", x.quantization); }
bool Fields(auto& a, op::DequantizeBlocks& x) {
  return a("axis", x.axis) && a("block", x.block) && a("bits", x.bits) && a("may_round_input", x.may_round_input);
}
bool Fields(auto& a, op::Conv& x) {
  return a("window", x.window) && a("groups", x.groups) && a("dense", x.dense) && a("integer", x.integer);
}
bool Fields(auto& a, op::Pool& x) { return a("kind", x.kind) && a("window", x.window) && a("counted", x.counted); }
bool Fields(auto& a, op::Reduce& x) {
  return a("kind", x.kind) && a("first_axis", x.first_axis) && a("end_axis", x.end_axis);
}
bool Fields(auto& a, op::CumulativeSum& x) { return a("axis", x.axis); }
bool Fields(auto& a, op::ArgExtreme& x) { return a("axis", x.axis) && a("minimum", x.minimum) && a("last", x.last); }
bool Fields(auto& a, op::Resize& x) { return a("mode", x.mode) && a("multiplies", x.multiplies) && a("axes", x.axes); }
bool Fields(auto& a, op::Reshape& x) { return a("shape", x.shape); }
bool Fields(auto& a, op::Transpose& x) { return a("permutation", x.permutation); }
bool Fields(auto& a, op::Slice& x) { return a("starts", x.starts) && a("steps", x.steps) && a("shape", x.shape); }
bool Fields(auto& a, op::Pad& x) { return a("before", x.before) && a("after", x.after); }
bool Fields(auto& a, op::Concat& x) { return a("axis", x.axis); }
bool Fields(auto& a, op::Append& x) {
  return a("axis", x.axis) && a("filled", x.filled) && a("end", x.end) && a("capacity", x.capacity);
}
bool Fields(auto& a, op::Gather& x) { return a("axis", x.axis); }
bool Fields(auto& a, op::GatherNd& x) { return a("batch_axes", x.batch_axes); }
bool Fields(auto& a, op::ScatterNd& x) { return a("combine", x.combine); }
bool Fields(auto& a, op::TopK& x) { return a("k", x.k) && a("largest", x.largest); }
bool Fields(auto& a, op::NonMaxSuppression& x) {
  return a("most_per_class", x.most_per_class) && a("centered_boxes", x.centered_boxes);
}
bool Fields(auto& a, op::SelectDetections& x) {
  return a("max_detections", x.max_detections) && a("classes_per_detection", x.classes_per_detection) &&
         a("detections_per_class", x.detections_per_class) && a("per_class", x.per_class) &&
         a("score_threshold", x.score_threshold) && a("iou_threshold", x.iou_threshold);
}
bool Fields(auto& a, TensorType& x) { return a("dtype", x.dtype) && a("shape", x.shape); }
bool Fields(auto& a, op::Junction& x) { return a("types", x.types) && a("defines", x.defines); }
bool Fields(auto& a, op::If& x) { return a("results", x.results); }
bool Fields(auto& a, op::Loop& x) {
  return a("turns", x.turns) && a("slices", x.slices) && a("carried", x.carried) &&
         a("is_conditional", x.is_conditional);
}
bool Fields(auto& a, op::Noise& x) {
  return a("shape", x.shape) && a("stream", x.stream) && a("is_seeded", x.is_seeded);
}
bool Fields(auto& a, op::ReadState& x) { return a("offset", x.offset); }
bool Fields(auto& a, op::WriteState& x) { return a("offset", x.offset); }
bool Fields(auto& a, op::Sizes& x) { return a("dtype", x.dtype) && a("shape", x.shape) && a("values", x.values); }
bool Fields(auto& a, op::DefineSize& x) { return a("symbol", x.symbol); }
bool Fields(auto&, op::MatMul&) { return true; }
// No importer writes these into a model that builds.
template <AnyOf<op::Lookup, op::QuantizedAdd, op::Rows, op::Products, op::Opaque, op::Observe> Kind>
bool Fields(auto&, Kind&) {
  return false;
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
