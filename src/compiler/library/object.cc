#include "src/compiler/library/object.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Mangler.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "src/base/arithmetic.h"
#include "src/compiler/library/runtime_bitcode.h"
#include "src/compiler/library/variants.h"

namespace hone {
namespace {

using Values = std::vector<llvm::Value*>;

class ObjectWriter {
 public:
  ObjectWriter(Module& module, ObjectOptions options)
      : module_(module), llvm_(module.llvm()), ir_(llvm_.getContext()), options_(std::move(options)) {}

  // Gives the runtime::Model.
  llvm::Constant* AddTables(const Description& description, const std::vector<Program>& programs,
                            const ObjectData& data) {
    std::vector<llvm::Constant*> variants;
    for (const LibraryVariant& variant : ListVariants(programs)) {
      const Program& program = programs[variant.program];
      std::vector<llvm::Constant*> kernels;
      kernels.reserve(program.kernels.size());
      while (kernels.size() < program.kernels.size())
        kernels.push_back(Kernel(program, kernels.size(), variant.target));
      variants.push_back(RecordOf<runtime::Variant>(
          {Text(variant.target.name), Text(variant.target.isa->name), ir_.getInt64(variant.required_features),
           Global(Record(kernels)), Table(program.routines), Table(program.steps), Table(program.instructions),
           Table(program.calls), Table(program.operands), Table(program.checks), Table(program.extents)}));
    }
    const std::string& state = programs.front().first_state;
    IntList port_starts = {0};
    for (const std::vector<PortDescription>* ports : {&description.inputs, &description.outputs}) {
      for (const PortDescription& port : *ports) port_starts.push_back(port_starts.back() + std::ssize(port.shape));
    }
    llvm::Constant* runs = programs.front().draws_noise ? Variable(ir_.getInt64(0)) : Null();
    return Global(RecordOf<runtime::Model>(
        {Global(Record(variants)), ir_.getInt64(variants.size()), ir_.getInt64(programs.front().routines.size()),
         ir_.getInt64(description.axes.size()), Bytes(data.constants), AddWeights(data.outside), Bytes(data.messages),
         Bytes(state), ir_.getInt64(state.size()), Table(port_starts), runs}));
  }

  // The records are the structs of the header.
  void AddDescription(llvm::Constant* model, const Description& description) {
    std::vector<llvm::Constant*> axes;
    axes.reserve(description.axes.size());
    for (const OpenAxis& axis : description.axes) {
      axes.push_back(
          Record({Text(axis.name), ir_.getInt64(axis.sizes.front().least), ir_.getInt64(axis.sizes.back().most),
                  ir_.getInt32(axis.sizes.size()), Table(axis.sizes)}));
    }
    ExportRows("describe_axis", axes);
    std::vector<llvm::Constant*> caches;
    caches.reserve(description.caches.size());
    for (const Cache& cache : description.caches) {
      caches.push_back(Record(
          {ir_.getInt32(cache.input), ir_.getInt32(cache.output), ir_.getInt32(cache.axis), ir_.getInt32(cache.kind)}));
    }
    ExportRows("describe_cache", caches);
    AddPorts("input", model, description.inputs, /*first=*/0);
    AddPorts("output", model, description.outputs, /*first=*/description.inputs.size());
    llvm::Type* integer = ir_.getInt32Ty();
    llvm::Type* pointer = ir_.getPtrTy();
    Export("result_shape", integer, {integer, pointer, pointer, pointer}, [&](const Values& given) {
      return Call("hone_result_shape", integer,
                  {model, ir_.getInt32(description.inputs.size()), ir_.getInt32(description.outputs.size()), given[0],
                   given[1], given[2], given[3]});
    });
  }

  void AddInterface(llvm::Constant* model, int64_t workspace_bytes, const std::vector<Program>& programs) {
    const Program& any_program = programs.front();
    llvm::Type* pointer = ir_.getPtrTy();
    llvm::Type* integer = ir_.getInt32Ty();
    llvm::Type* wide = ir_.getInt64Ty();
    llvm::Type* nothing = ir_.getVoidTy();
    llvm::Constant* null = Null();
    llvm::Constant* dispatch = Variable(RecordOf<runtime::Dispatch>({null, ir_.getInt64(0)}));
    const auto variant = [&] { return Call("hone_choose_variant", pointer, {model, dispatch}); };
    // `given` are the first of the parameters that follow the variant.
    const auto run_sized = [&](const Values& given) {
      Values arguments = {model, variant(), null, null, null, null, null, null, null, ir_.getInt64(runtime::kChecked),
                          null};
      std::ranges::copy(given, arguments.begin() + 2);
      return Call("hone_run", integer, arguments);
    };
    const auto run = [&](Values given) {
      given.insert(given.begin(), /*sizes=*/null);
      return run_sized(given);
    };
    Export("workspace_size", wide, {}, [&](const Values&) { return ir_.getInt64(workspace_bytes); });
    Export("cpu", pointer, {}, [&](const Values&) { return Call("hone_variant_name", pointer, {variant()}); });
    Export("isa", pointer, {}, [&](const Values&) { return Call("hone_variant_isa", pointer, {variant()}); });
    Export("forbid_tiles", nothing, {}, [&](const Values&) { return Call("hone_forbid_tiles", nothing, {dispatch}); });
    Export("run", integer, {pointer, pointer, pointer}, run);
    Export("run_parallel", integer, {pointer, pointer, pointer, pointer, pointer}, [&](const Values& given) {
      return run({given[0], given[1], given[2], /*state=*/null, given[3], given[4]});
    });
    Export("state_size", wide, {}, [&](const Values&) { return ir_.getInt64(any_program.first_state.size()); });
    Export("state_reset", nothing, {pointer},
           [&](const Values& given) { return Call("hone_reset_state", nothing, {model, given[0]}); });
    Export("run_stateful", integer, {pointer, pointer, pointer, pointer, pointer, pointer}, run);
    Export("workspace_size_at", wide, {pointer},
           [&](const Values& given) { return Call("hone_workspace_bytes", wide, {model, given[0]}); });
    Export("room_needed", wide, {pointer},
           [&](const Values& given) { return Call("hone_room_needed", wide, {model, given[0]}); });
    Export("explain", wide, {pointer, pointer, pointer, wide}, [&](const Values& given) {
      return Call("hone_explain", wide, {model, given[0], given[1], given[2], given[3]});
    });
    std::vector<llvm::Type*> parameters = {pointer, pointer, pointer, pointer, pointer, pointer, pointer};
    Export("run_sized", integer, parameters, run_sized);
    parameters.insert(parameters.end(), {wide, pointer});
    if (options_.export_observed_run) Export("run_observed", integer, parameters, run_sized);
    Export("seed_next_run", nothing, {pointer, wide},
           [&](const Values& given) { return Call("hone_seed_next_run", nothing, {model, given[0], given[1]}); });
    Export("interrupt", nothing, {pointer},
           [&](const Values& given) { return Call("hone_interrupt", nothing, given); });
    Export("may_run_forever", integer, {},
           [&](const Values&) { return ir_.getInt32(any_program.has_open_ended_loop ? 1 : 0); });

    // A library for one thread has the same interface, and imports nothing for it.
    const bool threaded = options_.threads > 1;
    const int64_t useful_threads = std::ranges::max_element(programs, {}, &Program::most_parts)->most_parts;
    Export("pool_create", pointer, {}, [&](const Values&) {
      return threaded ? Call("hone_pool_create", pointer, {ir_.getInt32(useful_threads)}) : null;
    });
    Export("pool_destroy", nothing, {pointer},
           [&](const Values& given) { return threaded ? Call("hone_pool_destroy", nothing, given) : nullptr; });
    Export("pool_parallel_for", nothing, {pointer, pointer, pointer, integer}, [&](const Values& given) {
      return Call(threaded ? "hone_pool_parallel_for" : "hone_serial_for", nothing, given);
    });
  }

  // Takes the place of the runtime's request, so that a library without tiles imports no system call.
  void NeverRequestTiles() {
    auto* function = llvm::Function::Create(llvm::FunctionType::get(ir_.getInt1Ty(), false),
                                            llvm::Function::ExternalLinkage, "hone_request_tiles", llvm_);
    function->addRetAttr(llvm::Attribute::ZExt);
    ir_.SetInsertPoint(llvm::BasicBlock::Create(llvm_.getContext(), "", function));
    ir_.CreateRet(ir_.getFalse());
  }

  // Everything but the interface becomes local, so that several models link into one program.
  absl::Status LinkRuntime(const Target& target) {
    // Only the code generator calls it, so without a declaration it would not be linked.
    if (target.platform == Platform::kWindows) llvm_.getOrInsertFunction(kWindowsStackProbe, ir_.getVoidTy());
    const absl::string_view bitcode = RuntimeBitcode(target);
    auto runtime = llvm::parseBitcodeFile({{bitcode.data(), bitcode.size()}, "runtime"}, llvm_.getContext());
    if (!runtime) return absl::InternalError("hone's runtime is damaged: " + llvm::toString(runtime.takeError()));
    if (llvm::Linker::linkModules(llvm_, std::move(*runtime), llvm::Linker::LinkOnlyNeeded))
      return absl::InternalError("linking hone's runtime failed");
    for (llvm::GlobalObject& object : llvm_.global_objects()) {
      if (object.isDeclaration() || exports_.contains(&object)) continue;
      object.setComdat(nullptr);
      if (!object.hasLocalLinkage()) object.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
    // Only now, in case the model's name makes one of these the name of a function of the runtime.
    for (const auto& [function, name] : exports_) {
      if (llvm::GlobalValue* namesake = llvm_.getNamedValue(name)) namesake->setName(name + ".runtime");
      function->setName(name);
    }
    return absl::OkStatus();
  }

  // REQUIRES: the runtime has been linked.
  ObjectFile ListSymbols() const {
    ObjectFile file;
    for (const llvm::Function& function : llvm_) {
      if (function.isIntrinsic() || function.hasLocalLinkage()) continue;
      llvm::SmallString<64> symbol;
      llvm::Mangler().getNameWithPrefix(symbol, &function, /*CannotUsePrivateLabel=*/false);
      (function.isDeclaration() ? file.imports : file.exports).emplace(symbol.str());
    }
    return file;
  }

 private:
  llvm::Constant* Null() { return llvm::Constant::getNullValue(ir_.getPtrTy()); }

  // Gives the runtime::OutsideWeights, or null. A library without has the same interface, and imports nothing for it.
  llvm::Constant* AddWeights(const std::optional<runtime::WeightsHeader>& file) {
    llvm::Constant* weights = Null();
    if (file) {
      weights = Variable(RecordOf<runtime::OutsideWeights>({ir_.getInt64(file->magic), ir_.getInt64(file->version),
                                                            ir_.getInt64(file->bytes), ir_.getInt64(file->checksum),
                                                            Null(), ir_.getInt64(0), ir_.getInt64(0)}));
    }
    Export("weights_size", ir_.getInt64Ty(), {},
           [&](const Values&) { return ir_.getInt64(file ? runtime::kWeightsStart + file->bytes : 0); });
    Export("load_weights", ir_.getInt32Ty(), {ir_.getPtrTy()}, [&](const Values& given) {
      return file ? Call("hone_load_weights", ir_.getInt32Ty(), {weights, given[0]}) : ir_.getInt32(runtime::kOk);
    });
    Export("unload_weights", ir_.getVoidTy(), {},
           [&](const Values&) { return file ? Call("hone_unload_weights", ir_.getVoidTy(), {weights}) : nullptr; });
    return weights;
  }

  void AddPorts(const std::string& side, llvm::Constant* model, const std::vector<PortDescription>& ports,
                size_t first) {
    std::vector<llvm::Constant*> rows;
    for (const PortDescription& port : ports) {
      std::array<int64_t, kMaxRank> shape = {};
      std::array<int32_t, kMaxRank> axes = {};
      std::ranges::copy(port.shape, shape.begin());
      std::ranges::copy(port.axes, axes.begin());
      llvm::LLVMContext& context = llvm_.getContext();
      rows.push_back(Record({Text(port.name), Text(Name(port.dtype)), ir_.getInt64(port.most_bytes),
                             ir_.getInt32(port.shape.size()),
                             llvm::ConstantDataArray::get(context, llvm::ArrayRef<int64_t>(shape)),
                             llvm::ConstantFP::get(ir_.getFloatTy(), port.scale), ir_.getInt32(port.zero_point),
                             llvm::ConstantDataArray::get(context, llvm::ArrayRef<int32_t>(axes)), Text(port.alias)}));
    }
    ExportRows("describe_" + side, rows);
    llvm::Type* integer = ir_.getInt32Ty();
    Export(side + "_shape", integer, {integer, ir_.getPtrTy(), ir_.getPtrTy()}, [&](const Values& given) {
      return Call("hone_port_shape", integer,
                  {model, ir_.getInt32(first), ir_.getInt32(ports.size()), given[0], given[1], given[2]});
    });
  }

  // A function from an index to a row, or to null.
  void ExportRows(const std::string& name, const std::vector<llvm::Constant*>& rows) {
    const uint64_t row_bytes =
        rows.empty() ? 0 : llvm_.getDataLayout().getTypeAllocSize(rows[0]->getType()).getFixedValue();
    llvm::Constant* table = Global(Record(rows));
    Export(name, ir_.getPtrTy(), {ir_.getInt32Ty()}, [&](const Values& given) {
      return Call("hone_table_row", ir_.getPtrTy(),
                  {table, ir_.getInt64(row_bytes), ir_.getInt32(rows.size()), given[0]});
    });
  }

  // A variant and its fallback share the kernels that use no tiles.
  llvm::Constant* Kernel(const Program& program, size_t number, const Target& variant) {
    const KernelCode& code = program.kernels[number];
    const Target target = code.uses_tiles ? variant : WithoutTiles(variant);
    const std::string name =
        absl::StrCat(options_.name, ".", target.name, ".", number, target.has(runtime::kTiles) ? ".amx" : "");
    llvm::Function* known = llvm_.getFunction(name);
    return known != nullptr ? known : module_.AddKernel(name, target, code);
  }

  llvm::Constant* Text(const std::string& text) { return Bytes({text.c_str(), text.size() + 1}); }

  llvm::Constant* Record(const std::vector<llvm::Constant*>& fields) {
    return llvm::ConstantStruct::getAnon(llvm_.getContext(), fields);
  }

  // One of the runtime's structs. Each of their fields has 64 bits, so one that is added there and not here changes the
  // size.
  template <typename Struct>
  llvm::Constant* RecordOf(const std::vector<llvm::Constant*>& fields) {
    llvm::Constant* record = Record(fields);
    HONE_CHECK(fields.size() * sizeof(int64_t) == sizeof(Struct));
    HONE_CHECK(llvm_.getDataLayout().getTypeAllocSize(record->getType()).getFixedValue() == sizeof(Struct));
    return record;
  }

  llvm::GlobalVariable* Global(llvm::Constant* value) {
    auto* global = new llvm::GlobalVariable(llvm_, value->getType(), /*isConstant=*/true,
                                            llvm::GlobalValue::PrivateLinkage, value);
    global->setAlignment(llvm::Align(kAlignment));
    return global;
  }

  llvm::Constant* Variable(llvm::Constant* first_value) {
    llvm::GlobalVariable* global = Global(first_value);
    global->setConstant(false);
    return global;
  }

  llvm::Constant* Bytes(absl::string_view bytes) {
    return Global(llvm::ConstantDataArray::getRaw({bytes.data(), bytes.size()}, bytes.size(), ir_.getInt8Ty()));
  }

  // These structs have no pointers and no padding, and both architectures lay them out alike.
  template <typename Row>
  llvm::Constant* Table(const std::vector<Row>& rows) {
    static_assert(std::has_unique_object_representations_v<Row>);
    return Bytes({reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(Row)});
  }

  llvm::Value* Call(const char* name, llvm::Type* result, const Values& arguments) {
    std::vector<llvm::Type*> types(arguments.size());
    std::ranges::transform(arguments, types.begin(), &llvm::Value::getType);
    return ir_.CreateCall(llvm_.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)), arguments);
  }

  void Export(const std::string& name, llvm::Type* result, const std::vector<llvm::Type*>& parameters,
              const std::function<llvm::Value*(const Values&)>& body) {
    auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                            llvm::Function::ExternalLinkage, "", llvm_);
    function->setDoesNotThrow();
    ir_.SetInsertPoint(llvm::BasicBlock::Create(llvm_.getContext(), "", function));
    Values arguments;
    for (llvm::Argument& argument : function->args()) arguments.push_back(&argument);
    llvm::Value* value = body(arguments);
    result->isVoidTy() ? ir_.CreateRetVoid() : ir_.CreateRet(value);
    exports_[function] = absl::StrCat(options_.name, "_", name);
  }

  Module& module_;
  llvm::Module& llvm_;
  llvm::IRBuilder<> ir_;
  ObjectOptions options_;
  std::map<llvm::GlobalObject*, std::string> exports_;
};

}  // namespace

int64_t WorkspaceBytes(const std::vector<Program>& programs) {
  int64_t bytes = 0;
  for (const Program& program : programs) bytes = std::max(bytes, program.workspace_bytes);
  return bytes;
}

absl::StatusOr<ObjectFile> CompileObject(const Description& description, const std::vector<Program>& programs,
                                         ObjectData data, const ObjectOptions& options) {
  const Target& any_target = programs.front().target;
  Module module(any_target.architecture(), any_target.platform);
  ObjectWriter writer(module, options);
  llvm::Constant* model = writer.AddTables(description, programs, std::exchange(data, {}));
  writer.AddInterface(model, WorkspaceBytes(programs), programs);
  writer.AddDescription(model, description);
  const auto uses_tiles = [](const Program& program) {
    return std::ranges::any_of(program.kernels, &KernelCode::uses_tiles);
  };
  if (std::ranges::none_of(programs, uses_tiles)) writer.NeverRequestTiles();
  HONE_RETURN_IF_ERROR(writer.LinkRuntime(any_target));
  ObjectFile file = writer.ListSymbols();
  HONE_ASSIGN_OR_RETURN(file.bytes, module.CompileToObject());
  return file;
}

}  // namespace hone
