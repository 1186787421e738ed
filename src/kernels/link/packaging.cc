#include "src/kernels/link/packaging.h"

#include <cstdlib>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "llvm/Object/ArchiveWriter.h"
#include "llvm/Object/COFFImportFile.h"
#include "llvm/Object/ObjectFile.h"
#include "src/base/files.h"
#include "src/kernels/link/linker.h"
#include "src/kernels/link/lld.h"

namespace hone {
namespace {

using Symbols = std::set<std::string>;

// LLVM may call these unasked.
Symbols MemoryFunctions(Platform platform) {
  if (platform == Platform::kMacos) return {"___bzero", "_bzero", "_memcpy", "_memmove", "_memset"};
  return {"memcpy", "memmove", "memset"};
}

// Any other would be a helper of some compiler's runtime, such as for float16, that a program may lack.
absl::Status CheckImports(const ObjectFile& object, Platform platform) {
  auto file = llvm::object::ObjectFile::createObjectFile({object.bytes, "object"});
  if (!file) return absl::InternalError(llvm::toString(file.takeError()));
  for (const llvm::object::SymbolRef symbol : (*file)->symbols()) {
    if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) == 0) continue;
    const std::string name = llvm::cantFail(symbol.getName()).str();
    if (!object.imports.contains(name) && !MemoryFunctions(platform).contains(name))
      return absl::InternalError("hone emitted a call of " + name + ", which is a bug");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> MakeArchive(const ObjectFile& object, const std::string& member_name,
                                        llvm::object::Archive::Kind kind) {
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(object.bytes, member_name));
  auto archive = llvm::writeArchiveToBuffer({&member, 1}, llvm::SymtabWritingMode::NormalSymtab, kind,
                                            /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) return absl::InternalError("making the static library failed: " + llvm::toString(archive.takeError()));
  return (*archive)->getBuffer().str();
}

// The linkers for macOS and Windows put their output's file name into it, so they need a folder to write to.
class LinkersFolder {
 public:
  static absl::StatusOr<std::unique_ptr<LinkersFolder>> Make() {
    const char* given = std::getenv("TMPDIR");
    const std::string parent = given != nullptr && *given != '\0' ? given : "/var/tmp";
    std::string path = std::filesystem::absolute(parent) / "hone-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) return ErrnoError("cannot make a folder for the linker in " + parent);
    return std::make_unique<LinkersFolder>(path);
  }

  explicit LinkersFolder(std::filesystem::path path) : path_(std::move(path)) {}
  LinkersFolder(const LinkersFolder&) = delete;
  LinkersFolder& operator=(const LinkersFolder&) = delete;
  ~LinkersFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string PathOf(const std::string& name) const { return path_ / name; }
  absl::Status Read(LibraryFile& file) const {
    HONE_ASSIGN_OR_RETURN(file.bytes, ReadFile(PathOf(file.name)));
    return absl::OkStatus();
  }

 private:
  std::filesystem::path path_;
};

absl::StatusOr<Libraries> PackageForLinux(const ObjectFile& object, const std::string& name) {
  Libraries made = {{"lib" + name + ".a"}, {SharedLibraryName(name, Platform::kLinux)}};
  HONE_ASSIGN_OR_RETURN(made.static_library.bytes, MakeArchive(object, name + ".o", llvm::object::Archive::K_GNU));
  HONE_ASSIGN_OR_RETURN(made.shared_library.bytes,
                        LinkSharedLibrary(object.bytes, made.shared_library.name, Imports::kFromTheProgram));
  return made;
}

// What stands for libSystem in the link: its path, and the symbols that it is to give.
constexpr const char* kLibSystemStub = R"(--- !tapi-tbd
tbd-version: 4
targets: [ $0-macos ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ $0-macos ]
    symbols: [ dyld_stub_binder, $1 ]
...
)";

absl::StatusOr<Libraries> PackageForMacos(const ObjectFile& object, const std::string& name,
                                          Architecture architecture) {
  Libraries made = {{"lib" + name + ".a"}, {SharedLibraryName(name, Platform::kMacos)}};
  HONE_ASSIGN_OR_RETURN(made.static_library.bytes, MakeArchive(object, name + ".o", llvm::object::Archive::K_DARWIN));
  const char* cpu = architecture == Architecture::kX86 ? "x86_64" : "arm64";
  Symbols imports = MemoryFunctions(Platform::kMacos);
  imports.insert(object.imports.begin(), object.imports.end());
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<LinkersFolder> folder, LinkersFolder::Make());
  HONE_ASSIGN_OR_RETURN(const FileDescriptor input, MakeMemoryFile(object.bytes));
  const std::string stub = folder->PathOf("libSystem.tbd");
  HONE_RETURN_IF_ERROR(WriteFile(stub, absl::Substitute(kLibSystemStub, cpu, absl::StrJoin(imports, ", "))));
  // A Mac with an Arm CPU loads no code without a signature, but takes one that names no signer.
  std::vector<std::string> words = absl::StrSplit(
      "ld64.lld -dylib --threads=1 -adhoc_codesign -headerpad_max_install_names -platform_version macos 11.0 11.0",
      ' ');
  words.insert(words.end(), {"-arch", cpu, "-install_name", "@rpath/" + made.shared_library.name, "-o",
                             folder->PathOf(made.shared_library.name), input.Path(), stub});
  HONE_RETURN_IF_ERROR(RunLld(words));
  HONE_RETURN_IF_ERROR(folder->Read(made.shared_library));
  return made;
}

absl::Status WriteImportLibrary(const std::string& path, const std::string& dll, const Symbols& functions) {
  std::vector<llvm::object::COFFShortExport> exports;
  for (const std::string& function : functions) exports.emplace_back().Name = function;
  llvm::Error error =
      llvm::object::writeImportLibrary(dll, path, exports, llvm::COFF::IMAGE_FILE_MACHINE_AMD64, /*MinGW=*/false);
  return error ? absl::UnavailableError("cannot write " + path + ": " + llvm::toString(std::move(error)))
               : absl::OkStatus();
}

absl::StatusOr<Libraries> PackageForWindows(const ObjectFile& object, const std::string& name) {
  Libraries made = {{name + ".lib"}, {SharedLibraryName(name, Platform::kWindows)}};
  LibraryFile& import_library = made.import_library.emplace(LibraryFile{name + ".dll.lib"});
  HONE_ASSIGN_OR_RETURN(made.static_library.bytes, MakeArchive(object, name + ".obj", llvm::object::Archive::K_COFF));
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<LinkersFolder> folder, LinkersFolder::Make());
  HONE_ASSIGN_OR_RETURN(const FileDescriptor input, MakeMemoryFile(object.bytes));
  // Without /lldignoreenv it takes more flags from the variable LINK, which makefiles set for their own linker.
  std::vector<std::string> words = absl::StrSplit(
      "lld-link /lldignoreenv /dll /noentry /nodefaultlib /machine:x64 /Brepro /threads:1 /manifest:no", ' ');
  words.insert(words.end(), {"/out:" + folder->PathOf(made.shared_library.name),
                             "/implib:" + folder->PathOf(import_library.name), input.Path()});
  // Every Windows has msvcrt.dll, so the DLL needs nothing installed.
  for (const auto& [dll, functions] :
       {std::pair("kernel32.dll", object.imports), {"msvcrt.dll", MemoryFunctions(Platform::kWindows)}}) {
    words.push_back(folder->PathOf(absl::StrCat(dll, ".imports.lib")));
    HONE_RETURN_IF_ERROR(WriteImportLibrary(words.back(), dll, functions));
  }
  for (const std::string& function : object.exports) words.push_back("/export:" + function);
  HONE_RETURN_IF_ERROR(RunLld(words));
  HONE_RETURN_IF_ERROR(folder->Read(made.shared_library));
  HONE_RETURN_IF_ERROR(folder->Read(import_library));
  return made;
}

}  // namespace

std::string SharedLibraryName(const std::string& name, Platform platform) {
  switch (platform) {
    case Platform::kMacos: return "lib" + name + ".dylib";
    case Platform::kWindows: return name + ".dll";
    case Platform::kLinux: break;
  }
  return "lib" + name + ".so";
}

absl::StatusOr<Libraries> PackageObject(const ObjectFile& object, const std::string& name, const Target& target) {
  HONE_RETURN_IF_ERROR(CheckImports(object, target.platform));
  switch (target.platform) {
    case Platform::kMacos: return PackageForMacos(object, name, target.architecture());
    case Platform::kWindows: return PackageForWindows(object, name);
    case Platform::kLinux: break;
  }
  return PackageForLinux(object, name);
}

}  // namespace hone
