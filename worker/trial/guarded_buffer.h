// Memory for a kernel under test. Sanitizers do not see into generated code, so the hardware watches it.
#pragma once

#include <cstdint>
#include <memory>

#include "src/base/status.h"

namespace hone {

// Ends at an unmapped page. Another lies before the page in which it starts, and a pattern fills the gap.
class GuardedBuffer {
 public:
  GuardedBuffer() = default;
  static absl::StatusOr<GuardedBuffer> Make(int64_t size);

  char* data() const { return data_; }
  absl::string_view bytes() const { return {data_, static_cast<size_t>(size_)}; }
  // Whether nothing has written just before the start.
  bool Intact() const;
  void MakeReadOnly() const;

 private:
  std::shared_ptr<char> mapping_;
  char* first_page_ = nullptr;
  char* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace hone
