#include "src/kernels/codegen/module.h"

#include <map>

#include "llvm-c/Target.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

namespace hone {
namespace {

bool InitializeBackends() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
  return true;
}

const char* BaselineCpu(Architecture architecture) { return architecture == Architecture::kX86 ? "x86-64" : "generic"; }

// Those of the runtime's bitcode. For Windows it is MinGW's, whose objects need no symbol of MSVC's runtime, and link
// with either toolchain.
const char* TripleOf(Architecture architecture, Platform platform) {
  const bool is_x86 = architecture == Architecture::kX86;
  switch (platform) {
    case Platform::kLinux: return is_x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
    case Platform::kMacos: return is_x86 ? "x86_64-apple-macosx11.0.0" : "arm64-apple-macosx11.0.0";
    case Platform::kWindows: break;
  }
  HONE_CHECK(is_x86);
  return "x86_64-w64-windows-gnu";
}

// The triple settles which registers are reserved and saved. These are the rules that a front end has to ask for.
void FollowConventions(llvm::Function& function, Platform platform) {
  // A frame of more than a page touches each in turn. Or on a small stack it could reach past the guard page, and write
  // over other memory without a fault.
  function.addFnAttr("probe-stack", platform == Platform::kWindows ? kWindowsStackProbe : "inline-asm");
  if (platform == Platform::kLinux) return;
  // Without these tables, Windows ends a program that faults or jumps out of a callback, and calls none of its
  // handlers.
  function.setUWTableKind(llvm::UWTableKind::Default);
  if (platform == Platform::kMacos) function.addFnAttr("frame-pointer", "non-leaf");
}

// Kept for the thread's life, because setting up a subtarget costs as much as compiling a small kernel.
llvm::TargetMachine& MachineFor(Architecture architecture, Platform platform) {
  [[maybe_unused]] static const bool initialized = InitializeBackends();
  thread_local std::map<std::pair<Architecture, Platform>, std::unique_ptr<llvm::TargetMachine>> machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[{architecture, platform}];
  if (machine == nullptr) {
    const char* triple = TripleOf(architecture, platform);
    std::string error;
    machine.reset(
        llvm::TargetRegistry::lookupTarget(triple, error)
            ->createTargetMachine(triple, BaselineCpu(architecture), "", llvm::TargetOptions(), llvm::Reloc::PIC_));
  }
  return *machine;
}

// Only what the library checks for when it runs. The CPU's name adds nothing but its instruction timings.
std::string FeatureString(const Target& target) {
  std::string features = target.architecture() == Architecture::kX86 ? "+sse2" : "+neon";
  if (target.has(runtime::kAvx2)) features += ",+avx2,+fma,+f16c";
  if (target.has(runtime::kAvxVnni)) features += ",+avxvnni";
  if (target.has(runtime::kAvx512)) features += ",+avx512f,+avx512bw,+avx512dq,+avx512vl,+evex512";
  if (target.has(runtime::kAvx512Vnni)) features += ",+avx512vnni";
  // Or LLVM would split vpdpwssd in two, for a latency that a register tile hides anyway.
  if (target.has(runtime::kAvxVnni) || target.has(runtime::kAvx512Vnni)) features += ",+fast-dpwssd";
  if (target.has(runtime::kAvx512Vbmi)) features += ",+avx512vbmi";
  if (target.has(runtime::kTiles)) features += ",+amx-tile,+amx-int8";
  if (target.has(runtime::kDotProd)) features += ",+dotprod";
  if (target.has(runtime::kI8mm)) features += ",+i8mm";
  return features;
}

}  // namespace

Module::Module(Architecture architecture, Platform platform)
    : architecture_(architecture),
      platform_(platform),
      context_(std::make_unique<llvm::LLVMContext>()),
      module_(std::make_unique<llvm::Module>("hone", *context_)) {
  const llvm::TargetMachine& machine = MachineFor(architecture, platform);
  module_->setTargetTriple(machine.getTargetTriple().str());
  module_->setDataLayout(machine.createDataLayout());
}

Module::~Module() = default;

llvm::Function* Module::AddKernel(const std::string& name, const Target& target, const KernelCode& code) {
  llvm::IRBuilder<> ir(*context_);
  auto* type =
      llvm::FunctionType::get(ir.getVoidTy(), {ir.getPtrTy(), ir.getPtrTy(), ir.getInt64Ty(), ir.getInt64Ty()}, false);
  llvm::Function* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, *module_);
  function->addFnAttr("target-cpu", BaselineCpu(architecture_));
  function->addFnAttr("tune-cpu", target.name.starts_with("generic") ? "generic" : target.name);
  function->addFnAttr("target-features", FeatureString(target));
  function->setDoesNotThrow();
  function->setAlignment(llvm::Align(64));  // So that a kernel lies in its cache lines as it did when it was timed.
  ir.SetInsertPoint(llvm::BasicBlock::Create(*context_, "", function));

  KernelArguments arguments = {.scratch = {&ir, function->getArg(1)}, .begin = 0, .end = 1};
  if (!code.units.known() || code.units.known_value() > 1) {
    arguments.begin = {&ir, function->getArg(2)};
    arguments.end = {&ir, function->getArg(3)};
  }
  for (int i = 0; i < code.operand_count; ++i) {
    arguments.operands.push_back(
        {&ir, ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getPtrTy(), function->getArg(0), i))});
  }
  VectorBuilder builder(ir, target);
  if (code.reads_sizes) builder.ReadSymbolsFrom(arguments.operands.back());
  code.emit(builder, arguments);
  ir.CreateRetVoid();
  return function;
}

absl::StatusOr<std::string> Module::Compile(bool assembly) {
  if (rewrite_ != nullptr && !assembly) rewrite_(*module_);
  for (llvm::Function& function : *module_) {
    if (!function.isDeclaration()) FollowConventions(function, platform_);
  }
  std::string problems;
  llvm::raw_string_ostream report(problems);
  if (llvm::verifyModule(*module_, &report))
    return absl::InternalError("hone emitted invalid code, which is a bug: " + problems);
  llvm::SmallVector<char, 0> output;
  llvm::raw_svector_ostream stream(output);
  llvm::legacy::PassManager passes;
  if (MachineFor(architecture_, platform_)
          .addPassesToEmitFile(passes, stream, nullptr,
                               assembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile)) {
    return absl::InternalError("this LLVM cannot write code for the architecture");
  }
  passes.run(*module_);
  return std::string(output.data(), output.size());
}

absl::StatusOr<std::string> ListKernel(const KernelCode& code, const Target& target, Listing listing) {
  Module module(target.architecture(), target.platform);
  module.AddKernel("kernel", target, code);
  if (listing == Listing::kAssembly) return module.CompileToAssembly();
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.llvm().print(stream, /*AAW=*/nullptr);
  return text;
}

std::string LlvmVersion() { return LLVM_VERSION_STRING; }

}  // namespace hone
