// The workspaces that a session's runs take turns with. It has no lock, which a forked child could find held.
#pragma once

#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>

namespace hone::provider {

class Buffer {
 public:
  // Its bytes are aligned as a workspace must be, and hold anything.
  explicit Buffer(size_t bytes)
      : size_((bytes / kAlignment + 1) * kAlignment), bytes_(std::aligned_alloc(kAlignment, size_), std::free) {
    if (bytes_ == nullptr) throw std::bad_alloc();
  }

  void* get() const { return bytes_.get(); }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kAlignment = 64;
  size_t size_;
  std::unique_ptr<void, void (*)(void*)> bytes_;
};

class Workspaces {
 public:
  Workspaces() = default;
  Workspaces(const Workspaces&) = delete;
  Workspaces& operator=(const Workspaces&) = delete;
  ~Workspaces() {
    for (std::atomic<Buffer*>& slot : free_) delete slot.load();
  }

  std::unique_ptr<Buffer> Take(size_t bytes) {
    for (std::atomic<Buffer*>& slot : free_) {
      std::unique_ptr<Buffer> found(slot.load(std::memory_order_relaxed) == nullptr ? nullptr : slot.exchange(nullptr));
      // A decoder needs a little more for each token.
      if (found != nullptr)
        return found->size() >= bytes ? std::move(found) : std::make_unique<Buffer>(bytes + bytes / 4);
    }
    return std::make_unique<Buffer>(bytes);
  }

  void GiveBack(std::unique_ptr<Buffer> workspace) {
    for (size_t i = 0; i < free_.size() && workspace != nullptr; ++i)
      workspace.reset(free_[i].exchange(workspace.release()));
  }

 private:
  std::array<std::atomic<Buffer*>, 256> free_ = {};
};

}  // namespace hone::provider
