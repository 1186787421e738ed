#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "tests/fuzz/fuzzing.h"

namespace hone::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A field of a message, at any depth.
struct Place {
  Message* message;
  const FieldDescriptor* field;
};

class Mutator {
 public:
  Mutator(Message& root, unsigned seed) : random_(seed) {
    for (std::vector<Message*> open = {&root}; !open.empty();) {
      Message& message = *open.back();
      open.pop_back();
      List(message, open);
    }
  }

  void ChangeOneField() {
    if (places_.empty()) return;
    const auto [message, field] = places_[Below(places_.size())];
    const google::protobuf::Reflection& reflection = *message->GetReflection();
    const int count = field->is_repeated() ? reflection.FieldSize(*message, field) : 0;
    if (Below(16) == 0) return reflection.ClearField(message, field);
    if (count > 0 && Below(5) == 0) {
      reflection.SwapElements(message, field, Below(count), count - 1);
      if (Below(2) == 0) reflection.RemoveLast(message, field);
      return;
    }
    Set(*message, *field, count == 0 || Below(5) == 0 ? -1 : Below(count));
  }

 private:
  using Reflection = google::protobuf::Reflection;

  int Below(size_t end) { return static_cast<int>(random_() % end); }

  void List(Message& message, std::vector<Message*>& open) {
    const Reflection& reflection = *message.GetReflection();
    for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
      const FieldDescriptor* field = message.GetDescriptor()->field(index);
      const int count =
          field->is_repeated() ? reflection.FieldSize(message, field) : reflection.HasField(message, field);
      if (count > 0 || Below(8) == 0) places_.push_back({&message, field});
      for (int i = 0; i < count && field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE; ++i) {
        open.push_back(field->is_repeated() ? reflection.MutableRepeatedMessage(&message, field, i)
                                            : reflection.MutableMessage(&message, field));
      }
      for (int i = 0; i < count && field->type() == FieldDescriptor::TYPE_STRING; ++i) {
        words_.push_back(field->is_repeated() ? reflection.GetRepeatedString(message, field, i)
                                              : reflection.GetString(message, field));
      }
    }
  }

  // Names must match to mean anything, so most come from elsewhere in the message.
  std::string OtherText(std::string text, const FieldDescriptor& field) {
    if (field.type() == FieldDescriptor::TYPE_STRING && !words_.empty() && Below(3) > 0)
      return words_[Below(words_.size())];
    if (field.type() == FieldDescriptor::TYPE_BYTES && text.size() >= 4 && Below(3) > 0) {
      const size_t width = text.size() % 8 == 0 && Below(2) == 0 ? 8 : 4;
      const int64_t number = EdgyNumber(0, random_());
      return text.replace(Below(text.size() / width) * width, width, reinterpret_cast<const char*>(&number), width);
    }
    const size_t size = text.size();
    text.resize(size + 24);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
    return text;
  }

  template <typename T>
  T Other(T old, const FieldDescriptor& field) {
    if constexpr (std::is_same_v<T, std::string>) {
      return OtherText(std::move(old), field);
    } else if constexpr (std::is_floating_point_v<T>) {
      using Limits = std::numeric_limits<T>;
      const std::array<T, 10> values = {0,
                                        -old,
                                        old * 3,
                                        old / 3,
                                        1,
                                        Limits::max(),
                                        Limits::denorm_min(),
                                        1e9,
                                        Limits::infinity(),
                                        Limits::quiet_NaN()};
      return values[Below(values.size())];
    } else {
      return static_cast<T>(EdgyNumber(static_cast<int64_t>(old), random_()));
    }
  }

  // For a repeated field, an `index` of -1 appends.
  void Set(Message& message, const FieldDescriptor& field, int index) {
    const Reflection& r = *message.GetReflection();
#define HONE_CHANGE(Type, Value)                                                                                     \
  if (!field.is_repeated()) return r.Set##Type(&message, &field, Other<Value>(r.Get##Type(message, &field), field)); \
  if (index < 0) return r.Add##Type(&message, &field, Other<Value>({}, field));                                      \
  return r.SetRepeated##Type(&message, &field, index, Other<Value>(r.GetRepeated##Type(message, &field, index), field))
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32: HONE_CHANGE(Int32, int32_t);
      case FieldDescriptor::CPPTYPE_INT64: HONE_CHANGE(Int64, int64_t);
      case FieldDescriptor::CPPTYPE_UINT32: HONE_CHANGE(UInt32, uint32_t);
      case FieldDescriptor::CPPTYPE_UINT64: HONE_CHANGE(UInt64, uint64_t);
      case FieldDescriptor::CPPTYPE_FLOAT: HONE_CHANGE(Float, float);
      case FieldDescriptor::CPPTYPE_DOUBLE: HONE_CHANGE(Double, double);
      case FieldDescriptor::CPPTYPE_BOOL: HONE_CHANGE(Bool, bool);
      case FieldDescriptor::CPPTYPE_ENUM: HONE_CHANGE(EnumValue, int);
      case FieldDescriptor::CPPTYPE_STRING: HONE_CHANGE(String, std::string);
      case FieldDescriptor::CPPTYPE_MESSAGE: break;
    }
#undef HONE_CHANGE
    if (!field.is_repeated()) {
      r.MutableMessage(&message, &field);
      return;
    }
    Message* added = r.AddMessage(&message, &field);
    if (index >= 0) added->CopyFrom(r.GetRepeatedMessage(message, &field, index));
  }

  std::mt19937_64 random_;
  std::vector<Place> places_;
  std::vector<std::string> words_;
};

}  // namespace

size_t MutateMessage(Message& message, uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  const google::protobuf::LogSilencer quiet;
  if (seed % 10 == 0 || !message.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, max_size);
  for (unsigned change = 0; change <= seed % 3; ++change) Mutator(message, seed + change).ChangeOneField();
  const std::string bytes = message.SerializeAsString();
  if (bytes.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(bytes, data);
  return bytes.size();
}

}  // namespace hone::fuzz
