// Runs the operator called `trial`, for the tuner. trial.py writes its arguments and reads its
// output.
//
// It writes a line with the median µs of a call, then y. The first call is against guard pages.
#include <extattn/extattn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tests/support/guarded.h"

#ifdef EXTATTN_TRIAL_ON_GPU
#define extattn trial_extattn
#include "runtime/cuda/device.h"
#undef extattn
extern "C" const trial_extattn::runtime::gpu::GpuTarget trial_extattn_gpu_target;
#endif

// As in the operator's header, which would compile this file again for each request.
extern "C" {
struct trial_operator;
extattn_status trial_create(const extattn_weights*, const extattn_options*, trial_operator**);
extattn_status trial_workspace_size(const trial_operator*, const extattn_call*, size_t*);
extattn_status trial_run(const trial_operator*, const extattn_call*);
const char* trial_last_error();
}

namespace {

using extattn::testing::Edge;
using extattn::testing::Guarded;

void require(extattn_status status) {
  if (status == EXTATTN_OK) return;
  std::fprintf(stderr, "%s\n", trial_last_error());
  std::_Exit(1);
}

class Arguments {
 public:
  explicit Arguments(char** words) : words_(words) {}

  double number() {
    if (*++words_ == nullptr) std::_Exit(2);
    return std::strtod(*words_, nullptr);
  }

  size_t count() { return static_cast<size_t>(number()); }

  // From a count and a bound. Each array has values of its own, the same as in inputs.py.
  std::vector<float> array() {
    std::vector<float> values(count());
    const auto step = static_cast<float>(number() / 0x1p15);
    std::uint32_t index = ++arrays_ << 28;
    for (size_t i = 0; step != 0 && i < values.size(); ++i) {
      std::uint32_t bits = index++ * 0x9E3779B1U;
      bits = (bits ^ (bits >> 15)) * 0x85EBCA77U;
      bits = (bits ^ (bits >> 13)) * 0xC2B2AE3DU;
      values[i] = step * static_cast<float>(static_cast<int>(bits >> 16) - 0x8000);
    }
    return values;
  }

 private:
  char** words_;
  std::uint32_t arrays_ = 0;
};

// Reading the clock, or waiting for a GPU, must be a small part of a burst of calls.
template <typename Burst>
double median_microseconds(const Burst& burst, double seconds) {
  const auto time = [&](size_t calls) {
    const auto start = std::chrono::steady_clock::now();
    burst(calls);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  size_t calls = 1;
  for (double warming = 0; warming < seconds / 4;) {
    const double spent = time(calls);
    warming += spent;
    if (spent < 2e-4) calls *= 2;
  }
  std::vector<double> bursts;
  double timed = 0;
  while (timed < seconds || bursts.size() < 5) timed += bursts.emplace_back(time(calls));
  std::ranges::sort(bursts);
  return 1e6 * bursts[bursts.size() / 2] / static_cast<double>(calls);
}

#ifdef EXTATTN_TRIAL_ON_GPU
double time_calls(const trial_operator* op, extattn_call call, size_t inputs, size_t outputs,
                  double seconds) {
  trial_extattn::runtime::gpu::Device* device = nullptr;
  require(trial_extattn_gpu_target.find_device(0, device));
  void* x = nullptr;
  void* y = nullptr;
  require(device->allocate(inputs * sizeof(float), x));
  require(device->allocate(outputs * sizeof(float), y));
  require(device->copy(x, call.x, inputs * sizeof(float), nullptr));
  call.x = static_cast<float*>(x);
  call.y = static_cast<float*>(y);
  call.on_device = 1;
  require(trial_workspace_size(op, &call, &call.workspace_bytes));
  require(device->allocate(call.workspace_bytes, call.workspace));
  const auto burst = [&](size_t calls) {
    for (size_t i = 0; i < calls; ++i) require(trial_run(op, &call));
    require(device->wait(nullptr));
  };
  return median_microseconds(burst, seconds);
}
#else
// On cache lines, as an application's arrays would be.
double time_calls(const trial_operator* op, extattn_call call, size_t inputs, size_t outputs,
                  double seconds) {
  const Guarded<float> x(inputs, Edge::start);
  const Guarded<float> y(outputs, Edge::start);
  std::copy_n(call.x, inputs, x.data());
  call.x = x.data();
  call.y = y.data();
  const auto burst = [&](size_t calls) {
    for (size_t i = 0; i < calls; ++i) require(trial_run(op, &call));
  };
  return median_microseconds(burst, seconds);
}
#endif

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): running out of memory is a crash like any other.
int main(int /*argc*/, char** argv) {
  Arguments given(argv);
  const size_t first_calls = given.count();  // an emulator counts one, less none
  const double seconds = given.number();     // 0: no timing
  const bool writes_y = given.count() != 0;
  alarm(given.count());  // a runner may leave the program behind
  extattn_call call{.batch = given.count(), .tokens = given.count()};
  const Guarded<float> y(given.count(), Edge::end);
  const Guarded<float> x(given.array(), Edge::end);

  extattn_weights weights{};
  std::vector<std::vector<float>> arrays;
  for (const float** each : {&weights.mk, &weights.mv, &weights.key_bias, &weights.value_bias,
                             &weights.qkv, &weights.out}) {
    *each = arrays.emplace_back(given.array()).data();
  }
  trial_operator* op = nullptr;
  require(trial_create(&weights, nullptr, &op));

  call.x = x.data();
  call.y = y.data();
  require(trial_workspace_size(op, &call, &call.workspace_bytes));
  const Guarded<std::uint8_t> workspace(call.workspace_bytes, Edge::end);
  call.workspace = workspace.data();
  for (size_t i = 0; i < first_calls; ++i) require(trial_run(op, &call));

  if (seconds > 0 || writes_y)
    std::printf("%.6g\n", seconds > 0 ? time_calls(op, call, x.size(), y.size(), seconds) : 0.0);
  if (writes_y) std::fwrite(y.data(), sizeof(float), y.size(), stdout);
  return std::fflush(stdout);
}
