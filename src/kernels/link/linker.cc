#include "src/kernels/link/linker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include "absl/strings/str_split.h"
#include "llvm/Object/ELFObjectFile.h"
#include "src/kernels/link/lld.h"

namespace hone {
namespace {

void ReadToTheEnd(int pipe, std::string& bytes) {
  std::array<char, 1 << 16> part;
  while (true) {
    const ssize_t count = read(pipe, part.data(), part.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return;
    bytes.append(part.data(), std::max<ssize_t>(count, 0));
  }
}

// The loader knows libraries by path, and numbers of descriptors come again. So each path spells out a serial number,
// in steps that lead nowhere: "./" for a 1 and "/" for a 0.
std::string UniquePath(const FileDescriptor& file) {
  static std::atomic<uint64_t> serial = 0;
  std::string path = "/proc/self/fd/";
  for (uint64_t bits = ++serial; bits != 0; bits >>= 1) path += bits % 2 == 1 ? "./" : "/";
  return absl::StrCat(path, file.get());
}

}  // namespace

absl::StatusOr<std::string> LinkSharedLibrary(absl::string_view object, const std::string& soname, Imports imports) {
  constexpr size_t kLinkersOwnBytes = 1 << 16;
  std::vector<std::string> words = absl::StrSplit("ld.lld -shared --threads=1 --eh-frame-hdr -z now", ' ');
  HONE_ASSIGN_OR_RETURN(const FileDescriptor input, MakeMemoryFile(object));
  words.insert(words.end(), {"-z", imports == Imports::kNone ? "defs" : "undefs", input.Path()});
  std::string library;
  library.reserve(object.size() + kLinkersOwnBytes);

  // For a file, lld would need a folder to put its draft in. A pipe cannot fill a disk or be left behind.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe for the linker");
  const FileDescriptor reading_end(ends[0]);
  FileDescriptor writing_end(ends[1]);
  words.insert(words.end(), {"-soname", soname, "-o", writing_end.Path()});
  std::thread reader([&] { ReadToTheEnd(reading_end.get(), library); });
  const absl::Status status = RunLld(words);
  writing_end = FileDescriptor();
  reader.join();
  if (!status.ok()) return status;
  return library;
}

absl::StatusOr<std::vector<std::string>> ExportedSymbols(absl::string_view library) {
  auto file = llvm::object::ObjectFile::createELFObjectFile({{library.data(), library.size()}, "library"});
  if (!file) return Invalid(llvm::toString(file.takeError()));
  std::vector<std::string> names;
  for (const llvm::object::ELFSymbolRef symbol :
       llvm::cast<llvm::object::ELFObjectFileBase>(**file).getDynamicSymbolIterators()) {
    const std::optional<llvm::StringRef> name = llvm::expectedToOptional(symbol.getName());
    const std::optional<uint32_t> flags = llvm::expectedToOptional(symbol.getFlags());
    if (!name || !flags) return Invalid("its table of symbols is damaged");
    if ((*flags & llvm::object::SymbolRef::SF_Undefined) == 0) names.push_back(name->str());
  }
  return names;
}

absl::StatusOr<LoadedLibrary> LoadedLibrary::Load(absl::string_view bytes) {
  LoadedLibrary library;
  HONE_ASSIGN_OR_RETURN(const FileDescriptor file, MakeMemoryFile(bytes));
  void* handle = dlopen(UniquePath(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return absl::UnavailableError(absl::StrCat("cannot load generated code: ", dlerror()));
  library.handle_.reset(handle, dlclose);
  return library;
}

void* LoadedLibrary::FindSymbol(const std::string& name) const { return dlsym(handle_.get(), name.c_str()); }

}  // namespace hone
