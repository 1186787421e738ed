#include "src/model/import/tflite/options.h"

#include <algorithm>
#include <span>

namespace hone {
namespace {

flatbuffers::voffset_t SlotOf(size_t field) {
  return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
}

std::vector<size_t> FieldsSetIn(const flatbuffers::Table& table) {
  const size_t slots =
      flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable()) / sizeof(flatbuffers::voffset_t);
  std::vector<size_t> fields;
  for (size_t field = 0; field + 2 < slots; ++field) {  // The first two slots hold sizes.
    if (table.CheckField(SlotOf(field))) fields.push_back(field);
  }
  return fields;
}

absl::Status NewerField(absl::string_view what, size_t field) {
  return Unsupported(what, " sets field ", field, " of the TFLite schema, which hone does not know");
}

}  // namespace

absl::Status CheckNoNewerFields(const void* table, const flatbuffers::TypeTable& type, absl::string_view what) {
  if (table == nullptr) return absl::OkStatus();
  const std::vector<size_t> fields = FieldsSetIn(*static_cast<const flatbuffers::Table*>(table));
  return fields.empty() || fields.back() < type.num_elems ? absl::OkStatus() : NewerField(what, fields.back());
}

std::optional<size_t> TfliteOptions::Read(const char* name) {
  HONE_CHECK(type_ != nullptr);
  const std::span names(type_->names, type_->num_elems);
  const size_t field = std::ranges::find(names, absl::string_view(name)) - names.begin();
  HONE_CHECK(field < names.size());
  if (table_ == nullptr || !is_that_kind_ || !table_->CheckField(SlotOf(field))) return std::nullopt;
  read_.insert(field);
  return field;
}

// A float gives its bits, and a list a number that is not 0.
int64_t TfliteOptions::IntegerAt(size_t field) const {
  const flatbuffers::TypeCode code = type_->type_codes[field];
  const bool is_byte =
      code.is_repeating == 0 && (code.base_type == flatbuffers::ET_BOOL || code.base_type == flatbuffers::ET_CHAR);
  return is_byte ? table_->GetField<int8_t>(SlotOf(field), 0) : table_->GetField<int32_t>(SlotOf(field), 0);
}

int64_t TfliteOptions::Int(const char* name, int64_t absent) {
  const std::optional<size_t> field = Read(name);
  return field ? IntegerAt(*field) : absent;
}

float TfliteOptions::Float(const char* name) {
  const std::optional<size_t> field = Read(name);
  return field ? table_->GetField<float>(SlotOf(*field), 0) : 0;
}

Shape TfliteOptions::Ints(const char* name) {
  const std::optional<size_t> field = Read(name);
  return field ? ToShape(table_->GetPointer<const flatbuffers::Vector<int32_t>*>(SlotOf(*field))) : Shape();
}

void TfliteOptions::Ignore(std::initializer_list<const char*> names) {
  for (const char* name : names) Read(name);
}

absl::Status TfliteOptions::CheckAllRead() const {
  if (table_ == nullptr) return absl::OkStatus();
  for (const size_t field : FieldsSetIn(*table_)) {
    if (!is_that_kind_ || field >= type_->num_elems) return NewerField("its table of options", field);
    if (!read_.contains(field) && IntegerAt(field) != 0)
      return Unsupported("its option ", type_->names[field], " is not supported");
  }
  return absl::OkStatus();
}

}  // namespace hone
