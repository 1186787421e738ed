#include "provider/library.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <bitset>
#include <cstring>
#include <span>

namespace hone::provider {
namespace {

// Of a library's axis, this first field is all that is read.
struct Axis {
  const char* name;
};

// The loader knows libraries by path, and would give an earlier one that had the same descriptor. So the path spells
// out which file this is, in steps that lead nowhere.
std::string PathThatNames(const File& file) {
  struct stat facts = {};
  fstat(file.number(), &facts);
  std::string path = "/proc/self/./fd/";
  for (const char bit : std::bitset<64>(facts.st_dev).to_string() + std::bitset<64>(facts.st_ino).to_string())
    path += bit == '1' ? "./" : "/";
  return path + std::to_string(file.number());
}

}  // namespace

size_t Library::Tensor::element_bytes() const {
  const char* bits = std::strpbrk(type, "123456789");
  return bits == nullptr ? 1 : std::stoul(bits) / 8;
}

template <typename Function>
Function* Library::Find(const char* name) const {
  void* symbol = dlsym(handle_.get(), (std::string("model_") + name).c_str());
  if (symbol == nullptr) throw std::runtime_error("the hone program is of another version than the provider");
  return reinterpret_cast<Function*>(symbol);
}

template <typename Row>
std::vector<const Row*> Library::List(const char* name) const {
  const auto describe = Find<const Row*(int)>(name);
  std::vector<const Row*> rows;
  while (const Row* row = describe(static_cast<int>(rows.size()))) rows.push_back(row);
  return rows;
}

Library::Library(const File& code, const File* weights)
    : handle_(dlopen(PathThatNames(code).c_str(), RTLD_NOW | RTLD_LOCAL), dlclose) {
  if (handle_ == nullptr) {
    const std::string error = dlerror();
    throw std::runtime_error("cannot load the built library" + error.substr(std::min(error.find(':'), error.size())));
  }
  if (Find<const char*()>("cpu")() == nullptr) throw std::runtime_error("this CPU lacks instructions of option 'cpu'");
  const auto find = [this]<typename Function>(Function*& function, const char* name) {
    function = Find<Function>(name);
  };
  find(workspace_size_at, "workspace_size_at");
  find(output_shape, "output_shape");
  find(run_sized, "run_sized");
  find(result_shape, "result_shape");
  find(room_needed, "room_needed");
  inputs = List<Tensor>("describe_input");
  outputs = List<Tensor>("describe_output");
  for (const Axis* axis : List<Axis>("describe_axis")) axes.emplace_back(axis->name);

  // After the inputs' axes come those of the caches, which stay 0 for dense tensors, or else the room.
  int given_axes = 0;
  for (const Tensor* input : inputs) {
    for (const int axis : std::span(input->axes, input->rank)) given_axes = std::max(given_axes, axis + 1);
  }
  if (std::ssize(axes) > given_axes && List<void>("describe_cache").empty()) room_axis = given_axes;
  finds_sizes = room_axis >= 0;
  for (const Tensor* output : outputs)
    finds_sizes |= std::ranges::count(std::span(output->axes, output->rank), kDependsOnData) > 0;

  if (weights == nullptr) return;
  if (Find<int(const char*)>("load_weights")(weights->path().c_str()) != runtime::kOk)
    throw std::runtime_error("cannot load the built weights");
  find(unload_weights_, "unload_weights");
}

Library::~Library() {
  if (unload_weights_ != nullptr) unload_weights_();
}

std::string Library::Explain(const int64_t* sizes, const void* workspace) const {
  const auto explain = Find<size_t(const int64_t*, const void*, char*, size_t)>("explain");
  std::string text(explain(sizes, workspace, nullptr, 0), '\0');
  explain(sizes, workspace, text.data(), text.size() + 1);
  return text;
}

}  // namespace hone::provider
