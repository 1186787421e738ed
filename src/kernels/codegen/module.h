// A unit of generated code, from IR to an object file.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "src/base/arithmetic.h"
#include "src/kernels/codegen/vector_builder.h"

namespace llvm {
class Function;
class LLVMContext;
class Module;
}  // namespace llvm

namespace hone {

// The parameters of a runtime::Kernel.
struct KernelArguments {
  std::vector<Pointer> operands;
  Pointer scratch;
  Index begin;
  Index end;
};

// A kernel before it is emitted, with what its caller must know.
struct KernelCode {
  int operand_count = 0;
  Size units = 1;
  Size scratch_bytes = 0;  // For each thread. A multiple of 64, and scratch is aligned to 64.
  std::function<void(VectorBuilder&, const KernelArguments&)> emit;
  // On a target that has them. Emitted for the same target without, it does the same with vectors.
  bool uses_tiles = false;
  // Its last operand holds the value of each symbol, for ControlFlow::At.
  bool reads_sizes = false;
};

// A module for Windows must define this function, if any of its frames is larger than a page.
inline constexpr const char* kWindowsStackProbe = "hone_probe_stack";

// Used by one thread at a time. Kernels for several CPUs of one architecture can share a module.
class Module {
 public:
  explicit Module(Architecture architecture, Platform platform = Platform::kLinux);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  llvm::Function* AddKernel(const std::string& name, const Target& target, const KernelCode& code);
  llvm::Module& llvm() { return *module_; }

  // Either of these uses the module up. No IR passes run: emitters write the code that they want.
  absl::StatusOr<std::string> CompileToObject() { return Compile(/*assembly=*/false); }
  absl::StatusOr<std::string> CompileToAssembly() { return Compile(/*assembly=*/true); }

  // The seam through which tests run code for CPUs that they lack: `rewrite` sees each module before it is compiled.
  using Rewrite = void (*)(llvm::Module& module);
  static void RewriteAllWith(Rewrite rewrite) { rewrite_ = rewrite; }

 private:
  static inline Rewrite rewrite_ = nullptr;

  absl::StatusOr<std::string> Compile(bool assembly);

  Architecture architecture_;
  Platform platform_;
  std::unique_ptr<llvm::LLVMContext> context_;
  std::unique_ptr<llvm::Module> module_;
};

// A kernel as text, for people to read.
enum class Listing : uint8_t { kLlvmIr, kAssembly };
absl::StatusOr<std::string> ListKernel(const KernelCode& code, const Target& target, Listing listing);

std::string LlvmVersion();

}  // namespace hone
