// A library that hone has built, loaded into the host. src/compiler/library/header.cc explains its interface.
#pragma once

#include <cstdint>
#include <memory>

#include "provider/system.h"
#include "src/runtime/numbers.h"
#include "src/runtime/pool.h"
#include "src/runtime/report.h"

namespace hone::provider {

class Library {
 public:
  static constexpr int kMaxRank = 12;
  static constexpr int kDependsOnData = -2;

  struct Tensor {
    const char* name;
    const char* type;
    size_t bytes;
    int rank;
    int64_t shape[kMaxRank];
    float scale;
    int32_t zero_point;
    int32_t axes[kMaxRank];
    const char* alias;

    size_t element_bytes() const;
  };

  // `weights` is null if they are in the library.
  Library(const File& code, const File* weights);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  std::vector<const Tensor*> inputs;
  std::vector<const Tensor*> outputs;
  std::vector<std::string> axes;
  int room_axis = -1;
  bool finds_sizes = false;  // Some of an output's depend on data.

  size_t (*workspace_size_at)(const int64_t* sizes) = nullptr;
  int (*output_shape)(int index, const int64_t* sizes, int64_t* shape) = nullptr;
  int (*run_sized)(const int64_t* sizes, const void* const* inputs, void* const* outputs, void* workspace, void* state,
                   runtime::ParallelFor parallel_for, void* context) = nullptr;
  int (*result_shape)(int index, const int64_t* sizes, const void* workspace, int64_t* shape) = nullptr;
  size_t (*room_needed)(const void* workspace) = nullptr;

  // `workspace` may be null.
  std::string Explain(const int64_t* sizes, const void* workspace) const;

 private:
  template <typename Function>
  Function* Find(const char* name) const;
  template <typename Row>
  std::vector<const Row*> List(const char* name) const;

  std::unique_ptr<void, int (*)(void*)> handle_;
  void (*unload_weights_)() = nullptr;
};

}  // namespace hone::provider
