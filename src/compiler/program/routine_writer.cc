#include "src/compiler/program/routine_writer.h"

namespace hone {

using runtime::Number;
using runtime::Operand;

RoutineWriter::RoutineWriter(Program& program, const SampleGrid& grid, const SizeList& buffer_bytes, int threads)
    : program_(program),
      grid_(grid),
      threads_(threads),
      numbers_(grid.bounds()),
      first_call_(std::ssize(program.calls)),
      first_operand_(std::ssize(program.operands)) {
  for (const Size& bytes : buffer_bytes) buffers_.push_back({bytes});
}

void RoutineWriter::Use(int buffer, int64_t first, int64_t last) {
  buffers_[buffer].first = std::min(buffers_[buffer].first, first);
  buffers_[buffer].last = last;
}

std::span<Operand> RoutineWriter::OperandsOf(const runtime::Call& call) {
  return std::span(program_.operands).subspan(call.first_operand, call.operand_count);
}

// Whether the bytes of image i are the same ones for every other call of which this holds.
bool RoutineWriter::KeepsImagesApart(const std::vector<Place>& places, const Size& images) const {
  return std::ranges::all_of(places, [&](const Place& place) {
    if (place.space != Operand::kWorkspace) return place.space == Operand::kConstants || place.space == Operand::kInput;
    const bool starts_in_first = place.offset.known() && place.offset.known_value() < place.item_bytes;
    return starts_in_first && (buffers_[place.index].bytes - images * place.item_bytes).known();
  });
}

// Turns the calls into a loop over the images, whose inner tensors hold only one and so stay in the cache:
//
//   before   a(0) a(1) a(2)  b(0) b(1) b(2)
//   after    a(0) b(0)  a(1) b(1)  a(2) b(2)
void RoutineWriter::RunImageByImage(int64_t first, int64_t end, const Size& images) {
  std::map<int, int64_t> inner;  // The bytes of an image, by buffer.
  for (runtime::Call& call : std::span(program_.calls).subspan(first, end - first)) {
    call.loop_end = static_cast<int32_t>(end);
    call.turns = std::exchange(call.pieces, 1);
    for (Operand& operand : OperandsOf(call)) {
      operand.step = std::exchange(operand.item_bytes, 0);
      if (operand.space != Operand::kWorkspace) continue;
      if (buffers_[operand.port].first >= first && buffers_[operand.port].last < end)
        inner[operand.port] = std::exchange(operand.step, 0);
    }
  }
  for (const runtime::Call& call : std::span(program_.calls).subspan(first, end - first)) {
    for (const Operand& operand : OperandsOf(call)) {
      if (operand.space != Operand::kWorkspace || inner.contains(operand.port)) continue;
      Use(operand.port, first, std::max(buffers_[operand.port].last, end - 1));
    }
  }
  for (const auto& [buffer, image_bytes] : inner)
    buffers_[buffer].bytes = buffers_[buffer].bytes - (images - 1) * image_bytes;
}

void RoutineWriter::FindStretchesOfImages() {
  for (auto first = images_of_call_.begin(); first != images_of_call_.end();) {
    int64_t end = first->first;
    auto next = first;
    for (; next != images_of_call_.end() && next->first == end && next->second == first->second; ++next) ++end;
    if (end - first->first > 1) RunImageByImage(first->first, end, first->second);
    first = next;
  }
}

void RoutineWriter::AddCall(int kernel, std::vector<Place> places, const CallWork& work, CallInfo info,
                            const CallPieces& pieces) {
  const KernelCode& code = program_.kernels[kernel];
  if (code.reads_sizes) places.push_back({Operand::kSizes});
  HONE_CHECK(std::ssize(places) == code.operand_count && code.operand_count <= runtime::kMaxOperands + 1);
  const int64_t number = std::ssize(program_.calls);
  // Threads do better to take whole images of each call.
  if (pieces.images && threads_ == 1 && KeepsImagesApart(places, *pieces.images))
    images_of_call_.emplace(number, *pieces.images);
  const Number count = numbers_.CeilDiv(numbers_.Of(code.units.count), code.units.in_each);
  const Number units = numbers_.Multiply(count, numbers_.Of(code.units.times));
  const bool is_chosen = work.threads > 0 && work.of_piece.known();
  const int64_t threads = is_chosen ? std::min<int64_t>(work.threads, threads_) : threads_;
  const int64_t most_parts = std::clamp<int64_t>(numbers_.Most(units) * numbers_.Most(pieces.count), 1, threads);
  Number parts = most_parts;
  const bool is_always_worth = work.of_piece.known() && work.of_piece.known_value() >= most_parts * work.worth_a_thread;
  if (most_parts > 1 && !is_chosen && !is_always_worth) {
    const Number worth =
        numbers_.Divide(numbers_.Multiply(numbers_.Of(work.of_piece), pieces.count), work.worth_a_thread);
    parts = numbers_.Min(numbers_.Max(worth, 1), most_parts);
  }
  program_.calls.push_back({.kernel = kernel,
                            .first_operand = static_cast<int32_t>(program_.operands.size()),
                            .operand_count = code.operand_count,
                            .loop_end = static_cast<int32_t>(number + 1),
                            .turns = 1,
                            .pieces = pieces.count,
                            .first_item = pieces.first_item,
                            .piece_items = pieces.items,
                            .units = units,
                            .parts = parts,
                            .scratch_bytes = code.scratch_bytes});
  scratch_of_call_.push_back(buffers_.size());
  buffers_.push_back({numbers_.Most(parts) * code.scratch_bytes, number, number});
  for (const Place& place : places) {
    program_.operands.push_back(
        {place.space, place.index, numbers_.Of(place.offset), numbers_.Of(place.step), place.item_bytes});
    if (place.space == Operand::kWorkspace) Use(place.index, number, number);
  }
  if (info.origins.empty()) info.origins = origins_;
  program_.call_infos.push_back(std::move(info));
}

void RoutineWriter::EndLoop(const Size& turns) {
  const int64_t end = std::ssize(program_.calls);
  images_of_call_.erase(images_of_call_.lower_bound(loop_start_), images_of_call_.end());  // Loops do not nest.
  for (runtime::Call& call : std::span(program_.calls).subspan(loop_start_)) {
    call.loop_end = static_cast<int32_t>(end);
    call.turns = numbers_.Of(turns);
    // The next turn may need what this call read or wrote.
    for (const Operand& operand : OperandsOf(call)) {
      if (operand.space == Operand::kWorkspace) Use(operand.port, loop_start_, end - 1);
    }
  }
}

absl::Status RoutineWriter::Finish(const SizeList& extents) {
  FindStretchesOfImages();
  const WorkspacePlan plan = PlanWorkspace(buffers_, grid_, numbers_);
  // As in a Place, the port of an operand in the workspace says which buffer it lies in.
  for (Operand& operand : std::span(program_.operands).subspan(first_operand_)) {
    if (operand.space == Operand::kWorkspace)
      operand.offset = numbers_.Add(plan.offsets[std::exchange(operand.port, 0)], operand.offset);
  }
  for (size_t call = 0; call < scratch_of_call_.size(); ++call)
    program_.calls[first_call_ + call].scratch_offset = plan.offsets[scratch_of_call_[call]];

  // The workspace has at least one cache line, so that allocating it never gives null.
  runtime::Routine routine = {.first_step = std::ssize(program_.steps),
                              .first_call = first_call_,
                              .call_end = std::ssize(program_.calls),
                              .first_extent = std::ssize(program_.extents),
                              .workspace_bytes = numbers_.Max(plan.bytes, kAlignment)};
  std::ranges::transform(grid_.bounds(), routine.least, &SizeRange::least);
  std::ranges::transform(grid_.bounds(), routine.most, &SizeRange::most);
  for (const Size& extent : extents) program_.extents.push_back(numbers_.Of(extent));
  routine.step_count = std::ssize(numbers_.steps());
  if (runtime::kMaxAxes + routine.step_count > runtime::kMaxValues)
    return absl::OutOfRangeError(
        "the model has too many different sizes for a range. List them instead, as in --dim NAME=128,256");
  program_.steps.insert(program_.steps.end(), numbers_.steps().begin(), numbers_.steps().end());
  program_.routines.push_back(routine);
  program_.workspace_bytes = std::max(program_.workspace_bytes, numbers_.Most(routine.workspace_bytes));
  return absl::OkStatus();
}

}  // namespace hone
