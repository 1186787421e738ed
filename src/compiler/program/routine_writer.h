// Fills a program's tables for one region of sizes: calls, their operands, checks, and the workspace that those lie in.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "src/compiler/placement/placement.h"
#include "src/compiler/placement/workspace.h"
#include "src/compiler/program/flow.h"
#include "src/compiler/program/program.h"

namespace hone {

// How often a call runs its kernel; see runtime::Call.
struct CallPieces {
  Size count = 1;
  bool are_images = false;
};

// A call gets up to a thread for each `worth_a_thread` of the work of all its pieces; see ThreadsWorthWaking.
struct CallWork {
  Size of_piece = 0;
  int64_t worth_a_thread = 1;
  int64_t threads = 0;  // If not 0, it gets these instead.
};

class RoutineWriter {
 public:
  // `room` is the model's axis of that kind, if it has one. The first three must outlive it.
  RoutineWriter(Program& program, const Graph& graph, ConstantPool& constants, const Placement& placement,
                std::optional<Size> room, int threads);

  int threads() const { return threads_; }
  // For later calls that name none of their own.
  void set_origins(std::vector<int> origins) { origins_ = std::move(origins); }

  void AddCall(int kernel, std::vector<Place> places, const CallWork& work, CallInfo info,
               const CallPieces& pieces = {});

  // The last call checks indices.
  void ReportBadIndexAt(const Origin& origin);
  // The same with other words.
  void ReportFailureAt(const Origin& origin, const std::string& cause);
  // In the workspace, beside those of the placement.
  Place AddBuffer(const Size& bytes);

  // `symbols` are those that the calls so far have put into the report, and that begin their stages here.
  void AddChecks(const std::vector<const Requirement*>& requirements, const std::vector<int>& symbols = {});
  // Before so many bytes are written there. It matters where the place has only the run's room.
  void CheckRoomAt(const Place& place, const Size& bytes);

  // Branches and conditional loops go by the report's condition.
  void BeginBranch() { flow_.BeginBranch(); }
  void BeginOtherBranch() { flow_.BeginOtherBranch(); }
  void EndBranch() { flow_.End(); }
  void BeginLoop(const op::Loop& loop);
  void EndLoop(const std::vector<Place>& carried);

  absl::Status Finish();

 private:
  void Use(int buffer, int64_t first, int64_t last);
  std::span<runtime::Operand> OperandsOf(const runtime::Call& call);
  bool KeepsImagesApart(const std::vector<Place>& places, const Size& images) const;
  void RunImageByImage(int64_t first, int64_t end, const Size& images);
  void FindStretchesOfImages();
  void AddCheck(size_t point, runtime::Check::Kind kind, runtime::Number a, runtime::Number b,
                const std::string& message);
  void AddCheckOfStage(int stage, runtime::Check::Kind kind, runtime::Number a, runtime::Number b,
                       const std::string& message);
  void AddRequirements(size_t point, const std::vector<const Requirement*>& requirements);
  void WriteInstructions(runtime::Routine& routine);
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
  Flow flow_;
  IntList loop_starts_;  // The first calls of the loops that are being written.
  // The checks that are made together, at each point. The first point is the start of a run.
  std::vector<std::vector<runtime::Check>> checks_ = {{}};
  std::multimap<int, size_t> points_of_stage_ = {{0, 0}};
  std::set<int> growing_buffers_;
  std::vector<int> origins_;
  std::map<int64_t, Size> images_of_call_;  // For those that may run image by image.
};

}  // namespace hone
