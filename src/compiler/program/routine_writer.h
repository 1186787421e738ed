// Fills a program's tables for one region of sizes: calls, their operands, and the workspace that those lie in.
#pragma once

#include "src/compiler/placement/placement.h"
#include "src/compiler/placement/workspace.h"
#include "src/compiler/program/program.h"

namespace hone {

// Which items a call does; see runtime::Call.
struct CallPieces {
  runtime::Number count = 1;
  runtime::Number first_item = 0;
  int64_t items = 1;
  std::optional<Size> images;  // Their number, if each piece is one image and the call does them all.
};

// A call gets a thread for each `worth_a_thread` of the work of all its pieces.
struct CallWork {
  Size of_piece = 0;
  int64_t worth_a_thread = 1;
  int64_t threads = 0;  // If not 0, it gets these instead.
};

class RoutineWriter {
 public:
  // `buffer_bytes` are of the buffers that places name. The first two must outlive it.
  RoutineWriter(Program& program, const SampleGrid& grid, const SizeList& buffer_bytes, int threads);

  NumberTable& numbers() { return numbers_; }
  int threads() const { return threads_; }
  // For later calls that name none of their own.
  void set_origins(std::vector<int> origins) { origins_ = std::move(origins); }

  void AddCall(int kernel, std::vector<Place> places, const CallWork& work, CallInfo info,
               const CallPieces& pieces = {});

  // The calls between these two are repeated.
  void StartLoop() { loop_start_ = std::ssize(program_.calls); }
  void EndLoop(const Size& turns);

  // `extents` are the shapes of the inputs and outputs, one after the other.
  absl::Status Finish(const SizeList& extents);

 private:
  void Use(int buffer, int64_t first, int64_t last);
  std::span<runtime::Operand> OperandsOf(const runtime::Call& call);
  bool KeepsImagesApart(const std::vector<Place>& places, const Size& images) const;
  void RunImageByImage(int64_t first, int64_t end, const Size& images);
  void FindStretchesOfImages();

  Program& program_;
  const SampleGrid& grid_;
  int threads_;
  NumberTable numbers_;
  std::vector<Lifetime> buffers_;
  std::vector<size_t> scratch_of_call_;  // Places in `buffers_`, from the first call of this routine on.
  const int64_t first_call_;
  const int64_t first_operand_;
  int64_t loop_start_ = 0;
  std::vector<int> origins_;
  std::map<int64_t, Size> images_of_call_;  // For those that may run image by image.
};

}  // namespace hone
