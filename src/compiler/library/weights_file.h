// A library's constants as a file of their own; runtime/weights.h has the format.
#pragma once

#include "src/compiler/program/constant_pool.h"
#include "src/runtime/weights.h"

namespace hone {

class WeightsFile {
 public:
  explicit WeightsFile(ConstantPool constants);

  const runtime::WeightsHeader& header() const { return header_; }
  int64_t size() const { return runtime::kWeightsStart + constants_.size(); }
  // Of its contents. They live as long as this object.
  std::vector<absl::string_view> pieces() const;

 private:
  ConstantPool constants_;
  runtime::WeightsHeader header_;
  std::string first_page_;
};

}  // namespace hone
