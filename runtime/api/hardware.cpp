#include "runtime/api/hardware.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <iterator>

namespace extattn::runtime {

// Mach-O lets no weak symbol stay undefined, and only Linux has a GPU's library.
#ifdef __ELF__
extern "C" [[gnu::weak]] const gpu::GpuTarget extattn_gpu_target;
#endif

namespace {

// Null unless the program links such a library.
const gpu::GpuTarget* gpu_target() {
#ifdef __ELF__
  return &extattn_gpu_target;
#else
  return nullptr;
#endif
}

const char* gpu_name() { return gpu_target() != nullptr ? gpu_target()->name : nullptr; }

const Target* find_target(const char* name) {
  const auto* found = std::ranges::find_if(kTargets, [&](const Target& target) {
    return name == nullptr ? target.runs_here() : std::strcmp(name, target.name) == 0;
  });
  return found == std::end(kTargets) ? nullptr : found;
}

bool names_the_gpu(const char* name) {
  return name != nullptr && gpu_name() != nullptr && std::strcmp(name, gpu_name()) == 0;
}

Status fail_unknown_target(const char* name) {
  std::array<char, 128> known{};
  for (size_t i = 0; const char* each = extattn_target_name(i); ++i) {
    const size_t length = std::strlen(known.data());
    std::snprintf(&known[length], known.size() - length, "%s%s", i == 0 ? "" : ", ", each);
  }
  return fail(EXTATTN_INVALID_ARGUMENT, "target must be one of %s, not \"%s\"", known.data(), name);
}

}  // namespace

const char* Hardware::name() const { return gpu != nullptr ? gpu_name() : cpu.target->name; }

Status choose_hardware(const extattn_options& options, Hardware& hardware) {
  const char* const name = options.target;
  EXTATTN_TRY(check_choice("precision", options.precision, EXTATTN_INT8));
  if (names_the_gpu(name)) {
    if (options.precision != EXTATTN_F32) {
      return fail(EXTATTN_UNSUPPORTED, "target \"%s\" runs only f32, not %s", name,
                  kPrecisionNames[options.precision]);
    }
    hardware.cpu = {find_target(nullptr)};
    EXTATTN_TRY(gpu_target()->find_device(options.device, hardware.gpu));
    return hardware.gpu->activate();
  }
  hardware = {{find_target(name), options.precision}};
  if (hardware.cpu.target == nullptr && name != nullptr) return fail_unknown_target(name);
  if (hardware.cpu.target == nullptr || !hardware.cpu.target->runs_here()) {
    // A generated operator may lack the baseline. Its last target asks the least.
    return fail(EXTATTN_UNSUPPORTED, "this CPU cannot run target \"%s\"",
                name != nullptr ? name : std::rbegin(kTargets)->name);
  }
  return EXTATTN_OK;
}

Status make_engine(const extattn_options& options, const Form& form, const extattn_weights* weights,
                   std::unique_ptr<Engine>& engine) {
  Hardware hardware;
  EXTATTN_TRY(choose_hardware(options, hardware));
  return make_engine(hardware, form, weights, engine);
}

}  // namespace extattn::runtime

namespace runtime = extattn::runtime;

const char* extattn_target_name(size_t index) {
  if (index == std::size(runtime::kTargets)) return runtime::gpu_name();
  return index < std::size(runtime::kTargets) ? runtime::kTargets[index].name : nullptr;
}

int extattn_target_runs_here(const char* name) {
  if (runtime::names_the_gpu(name)) {
    runtime::gpu::Device* device = nullptr;
    return runtime::gpu_target()->find_device(0, device) == EXTATTN_OK ? 1 : 0;
  }
  const auto* target = name != nullptr ? runtime::find_target(name) : nullptr;
  return target != nullptr && target->runs_here() ? 1 : 0;
}
