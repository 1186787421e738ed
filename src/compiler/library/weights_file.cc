#include "src/compiler/library/weights_file.h"

#include <cstring>

namespace hone {

WeightsFile::WeightsFile(ConstantPool constants)
    : constants_(std::move(constants)), first_page_(runtime::kWeightsStart, 0) {
  runtime::Checksum checksum;
  for (const absl::string_view piece : constants_.pieces()) checksum.Add(piece.data(), std::ssize(piece));
  header_.bytes = constants_.size();
  header_.checksum = checksum.value();
  std::memcpy(first_page_.data(), &header_, sizeof header_);
}

std::vector<absl::string_view> WeightsFile::pieces() const {
  std::vector<absl::string_view> all = constants_.pieces();
  all.insert(all.begin(), first_page_);
  return all;
}

}  // namespace hone
