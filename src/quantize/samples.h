// A user's samples as inputs of a model. They are read again for each pass, so memory does not grow with their number.
#pragma once

#include <functional>

#include "src/model/graph/sized_model.h"
#include "src/quantize/array_stream.h"
#include "src/quantize/images.h"

namespace hone::quantize {

struct SampleOptions {
  ImageOptions images;
  // A float input gets (value - mean) / deviation. Each has one entry, or one for each channel.
  std::vector<float> mean = {0};
  std::vector<float> deviation = {1};
  int64_t most = INT64_MAX;
};

// One run's inputs. The last batch is filled up with repeats.
struct Batch {
  std::vector<Array> inputs;
  int64_t first = 0;  // The number of its first sample.
  int64_t count = 0;  // Without the repeats.
  std::string place;  // Of its last sample, for messages.
};

class Samples {
 public:
  // An .npy or .npz file, a picture, or a folder of those at any depth, which are taken in the order of their paths.
  static absl::StatusOr<Samples> Find(const std::filesystem::path& path, const Graph& model, SampleOptions options);
  // For each open axis but the batch, the size that the first file of arrays gives it, if it allows that. Else its
  // usual one.
  static IntList SizesIn(const std::filesystem::path& path, const SizedModel& model);

  int64_t count() const { return count_; }
  int64_t batch_size() const { return batch_size_; }
  // Files of other kinds in the folder.
  int64_t skipped() const { return skipped_; }

  absl::Status ForEach(const std::function<absl::Status(const Batch&)>& visit) const;

 private:
  struct Input {
    std::string name;
    TensorType type;
    Shape sample;  // Without the batch axis.
  };
  // One stream for each input, and the samples that each holds.
  struct OpenFile {
    std::vector<ArrayStream> streams;
    int64_t count = 0;
  };
  using Visit = std::function<absl::Status(const std::vector<Array>& sample, const std::string& place)>;

  void DescribeInputs(const Graph& model);
  absl::Status CheckNormalizing() const;
  absl::Status ListFiles(const std::filesystem::path& path);
  absl::StatusOr<OpenFile> Open(const std::filesystem::path& path) const;
  absl::StatusOr<ImageLayout> Layout() const;
  absl::Status ReadFrom(const std::filesystem::path& path, int64_t most, const Visit& visit) const;
  absl::Status Store(const Array& values, size_t input, int64_t row, Array& batch) const;

  SampleOptions options_;
  std::vector<Input> inputs_;
  std::vector<std::filesystem::path> files_;
  int64_t batch_size_ = 1;
  int64_t count_ = 0;
  int64_t skipped_ = 0;
};

}  // namespace hone::quantize
