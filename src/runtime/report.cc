#include "src/runtime/report.h"

namespace hone::runtime {
namespace {

template <typename Integer>
void CheckIndices(const char* indices, int64_t count, const int64_t* sizes, int64_t depth, Report& report) {
  for (int64_t axis = 0; axis < depth; ++axis) {
    const int64_t size = sizes[axis];
    for (int64_t i = axis; i < count; i += depth) {
      Integer index = 0;
      __builtin_memcpy(&index, indices + i * sizeof index, sizeof index);
      if (index >= -size && index < size) continue;
      report.result = kBadIndex;
      report.index = index;
      report.extent = size;
      return;
    }
  }
}

// Counts every character, and keeps those that fit.
class TextWriter {
 public:
  TextWriter(char* text, int64_t capacity) : text_(text), capacity_(text == nullptr ? 0 : capacity) {}

  void Put(char c) {
    if (length_ + 1 < capacity_) text_[length_] = c;
    ++length_;
  }

  void PutNumber(int64_t number) {
    if (number < 0) Put('-');
    const uint64_t magnitude = number < 0 ? 0 - static_cast<uint64_t>(number) : number;
    uint64_t power = 1;
    while (magnitude / power >= 10) power *= 10;
    for (; power > 0; power /= 10) Put(static_cast<char>('0' + magnitude / power % 10));
  }

  int64_t Finish() {
    if (capacity_ > 0) text_[length_ < capacity_ ? length_ : capacity_ - 1] = 0;
    return length_;
  }

 private:
  char* text_;
  int64_t capacity_;
  int64_t length_ = 0;
};

}  // namespace

void hone_check_indices(const char* indices, int64_t element_bytes, int64_t count, const int64_t* sizes, int64_t depth,
                        Report* report) {
  (element_bytes == sizeof(int32_t) ? CheckIndices<int32_t> : CheckIndices<int64_t>)(indices, count, sizes, depth,
                                                                                     *report);
}

void hone_draw_noise(char* values, int64_t count, int64_t stream, int64_t is_seeded, const Report* report) {
  FillWithNoise(report->noise.Of(stream, is_seeded != 0), values, count);
}

int64_t hone_fill_message(const char* message, const int64_t* symbols, int64_t symbol_count, const Report* report,
                          char* text, int64_t capacity) {
  TextWriter writer(text, capacity);
  for (; *message != 0; ++message) {
    if (*message != kNumberMark || message[1] == 0) {
      writer.Put(*message);
      continue;
    }
    const int slot = static_cast<uint8_t>(*++message) - 1;
    if (slot < symbol_count) writer.PutNumber(symbols[slot]);
    if (slot >= kMaxSymbols && report != nullptr) writer.PutNumber(slot == kIndexSlot ? report->index : report->extent);
  }
  return writer.Finish();
}

}  // namespace hone::runtime
