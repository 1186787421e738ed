// Receives one submission's files into a folder of their own, which holds nothing else and goes with this object.
#pragma once

#include <filesystem>
#include <fstream>

#include "hone/v1/farm.pb.h"
#include "src/base/status.h"

namespace hone {

class Upload {
 public:
  struct Model {
    std::filesystem::path folder;  // With its external data.
    std::string name;
  };

  Upload(std::filesystem::path folder, int64_t max_bytes) : folder_(std::move(folder)), max_bytes_(max_bytes) {}
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload();

  absl::Status Add(const v1::SubmitRequest& part);
  absl::StatusOr<std::vector<Model>> Finish();

 private:
  absl::Status StartFile(const std::string& path);
  absl::Status CloseFile();

  std::filesystem::path folder_;
  int64_t max_bytes_;
  int64_t bytes_ = 0;
  int files_ = 0;
  std::vector<Model> models_;
  std::ofstream file_;
};

}  // namespace hone
