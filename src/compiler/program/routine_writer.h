// Fills a program's tables for one region of sizes: calls, their operands, and the workspace that those lie in.
#pragma once

#include "src/compiler/placement/placement.h"
#include "src/compiler/placement/workspace.h"
#include "src/compiler/program/program.h"

namespace hone {

// How often a call runs its kernel; see runtime::Call.
struct CallPieces {
  Size count = 1;
  bool are_images = false;
};

// A call gets a thread for each `worth_a_thread` of the work of all its pieces.
struct CallWork {
  Size of_piece = 0;
  int64_t worth_a_thread = 1;
  int64_t threads = 0;  // If not 0, it gets these instead.
};

class RoutineWriter {
 public:
  // `buffer_bytes` are of the buffers that places name. `room` is the model's axis of that kind, if it has one. The
  // first three must outlive it.
  RoutineWriter(Program& program, const Graph& graph, ConstantPool& constants, const SizeList& buffer_bytes,
                std::optional<Size> room, int threads);

  int threads() const { return threads_; }
  // For later calls that name none of their own.
  void set_origins(std::vector<int> origins) { origins_ = std::move(origins); }

  void AddCall(int kernel, std::vector<Place> places, const CallWork& work, CallInfo info,
               const CallPieces& pieces = {});

  // These say what the last call does besides; see runtime::Call.
  void ReportBadIndexAt(const Origin& origin);
  void BeginStage(int stage) { program_.calls.back().stage = stage; }

  // The calls between these two are repeated.
  void StartLoop() { loop_start_ = std::ssize(program_.calls); }
  void EndLoop(const Size& turns);

  absl::Status Finish();

 private:
  void Use(int buffer, int64_t first, int64_t last);
  std::span<runtime::Operand> OperandsOf(const runtime::Call& call);
  bool KeepsImagesApart(const std::vector<Place>& places, const Size& images) const;
  void RunImageByImage(int64_t first, int64_t end, const Size& images);
  void FindStretchesOfImages();
  int64_t AddMessage(const std::string& text);
  void AddCheck(runtime::Check::Kind kind, runtime::Number a, runtime::Number b, int stage, const std::string& message);
  void ReserveForMostData();
  void CheckRoom(const WorkspacePlan& plan, const Size& room);
  void AddExtents(const std::function<Size(const Size&)>& as_reported);

  Program& program_;
  const Graph& graph_;
  ConstantPool& constants_;
  std::optional<Size> room_;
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
