// A TFLite operator's table of options, read by name.
#pragma once

#include <set>

#include "src/model/graph/tensor_type.h"
#include "tflite_generated.h"

namespace hone {

template <typename T>
Shape ToShape(const flatbuffers::Vector<T>* values) {
  return values == nullptr ? Shape() : Shape(values->begin(), values->end());
}

template <typename T>
int64_t LengthOf(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? 0 : vector->size();
}

// Fails if a verified table sets a field that tflite.fbs does not have.
absl::Status CheckNoNewerFields(const void* table, const flatbuffers::TypeTable& type, absl::string_view what);

// An option counts as understood once it has been read, and an operator that sets any other is unsupported.
class TfliteOptions {
 public:
  // REQUIRES: the table's start has been verified, even if tflite.fbs does not have its kind.
  explicit TfliteOptions(const tfl::Operator& file)
      : table_(static_cast<const flatbuffers::Table*>(file.options())), kind_(file.options_type()) {}

  // Says which table the operator takes. As in the runtime, one of another kind gives every option its default.
  template <typename Table>
  TfliteOptions& As() {
    type_ = Table::MiniReflectTypeTable();
    is_that_kind_ = kind_ == tfl::OptionsTraits<Table>::enum_value;
    return *this;
  }

  // REQUIRES: that table has a field of this name.
  int64_t Int(const char* name, int64_t absent = 0);
  bool Flag(const char* name, bool absent = false) { return Int(name, absent ? 1 : 0) != 0; }
  float Float(const char* name);
  Shape Ints(const char* name);
  // For options that cannot change the result.
  void Ignore(std::initializer_list<const char*> names);

  absl::Status CheckAllRead() const;

 private:
  // Its number, or nothing if the file leaves it out.
  std::optional<size_t> Read(const char* name);
  int64_t IntegerAt(size_t field) const;

  const flatbuffers::Table* table_;
  tfl::Options kind_;
  const flatbuffers::TypeTable* type_ = nullptr;
  bool is_that_kind_ = false;
  std::set<size_t> read_;
};

}  // namespace hone
