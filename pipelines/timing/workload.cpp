#include "pipelines/timing/workload.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <span>
#include <string_view>

#include "pipelines/error.h"
#include "runtime/common/form.h"

namespace extattn::timing {
namespace {

constexpr const char* kWorkloadsJson =
#include <workloads.json.inc>
    ;

// The position of an entry's word in `words`. The first is the default.
template <typename Enum>
Enum choice(const nlohmann::json& entry, const char* key, std::span<const char* const> words) {
  const auto found = std::ranges::find(words, entry.value(key, std::string(*words.begin())));
  if (found == words.end()) throw Error("a workload has an unknown " + std::string(key));
  return static_cast<Enum>(found - words.begin());
}

// The channels that one slot meets.
std::size_t slot_width(const Workload& workload) {
  return workload.channels / (workload.head_mode == EXTATTN_HEADS_FULL ? 1 : workload.heads);
}

Operator random_operator(const Workload& workload, const extattn_options& options) {
  const std::size_t channels = workload.channels;
  const std::size_t floats = workload.heads * workload.slots * slot_width(workload);
  const auto mk = random_values(floats, slot_width(workload), 1);
  const auto mv = random_values(floats, workload.slots, 2);
  const extattn_ea_config ea{channels,      workload.slots, mk.data(),         mv.data(),
                             workload.norm, workload.heads, workload.head_mode};
  if (workload.sa_heads == 0) return Operator(ea, options);
  const auto qkv = random_values(3 * channels * channels, channels, 3);
  const auto out = random_values(channels * channels, channels, 4);
  return Operator(extattn_hybrid_config{ea, {channels, workload.sa_heads, qkv.data(), out.data()}},
                  options);
}

}  // namespace

std::vector<float> random_values(std::size_t count, std::size_t fan_in, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 1 / std::sqrt(static_cast<float>(fan_in)));
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

std::vector<std::uint8_t> Workload::mask() const {
  if (!is_ragged) return {};
  std::mt19937 random(6);
  std::vector<std::uint8_t> live(batch * tokens);
  for (std::size_t sample = 0; sample < batch; ++sample) {
    std::fill_n(&live[sample * tokens],
                std::uniform_int_distribution<std::size_t>(1, tokens)(random), 1);
  }
  return live;
}

double Workload::flops() const {
  const std::size_t live =
      (batch * tokens) - static_cast<std::size_t>(std::ranges::count(mask(), 0));
  const std::size_t self = sa_heads == 0 ? 0 : channels * ((4 * channels) + (2 * tokens));
  return 2.0 * static_cast<double>(live * ((2 * heads * slots * slot_width(*this)) + self));
}

std::vector<Workload> standard_workloads() {
  std::vector<Workload> workloads;
  for (const auto& entry : nlohmann::json::parse(kWorkloadsJson)) {
    workloads.push_back(
        {entry.at("name"), entry.at("B"), entry.at("N"), entry.at("D"), entry.at("S"), 0,
         choice<extattn_norm>(entry, "norm", kNormNames), entry.value("heads", 1U),
         choice<extattn_head_mode>(entry, "head_mode", runtime::kHeadModeNames),
         entry.value("ragged", false),
         choice<bool>(entry, "layout", std::array{"tokens_first", "channels_first"})});
  }
  workloads.push_back({"hybrid-vit-tiny", 1, 197, 192, 64, 3});
  workloads.push_back({"hybrid-long", 1, 1024, 128, 64, 4});
  workloads.push_back({"hybrid-batch", 8, 64, 128, 64, 4});
  return workloads;
}

template <typename T>
T* PreparedCall::keep(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  if (bytes.empty()) return nullptr;
  if (hardware_.gpu == nullptr) {
    check(on_host_.emplace_back().assign(bytes.size(), bytes.data()));
    return reinterpret_cast<T*>(on_host_.back().data());
  }
  check(on_device_.emplace_back(*hardware_.gpu).assign(bytes.size()));
  check(hardware_.gpu->copy(on_device_.back().data(), bytes.data(), bytes.size(), nullptr));
  return static_cast<T*>(on_device_.back().data());
}

PreparedCall::PreparedCall(const Workload& workload, const extattn_options& options)
    : op_(random_operator(workload, options)), call_{workload.batch, workload.tokens} {
  check(op_.status());
  check(runtime::choose_hardware(options, hardware_));
  const std::size_t count = workload.batch * workload.tokens * workload.channels;
  call_.x = keep(random_values(count, 1, 5));
  call_.y = keep(std::vector<float>(count));
  call_.mask = keep(workload.mask());
  call_.channels_first = workload.channels_first ? 1 : 0;
  call_.on_device = hardware_.gpu != nullptr ? 1 : 0;
  check(extattn_workspace_size(op_.get(), &call_, &call_.workspace_bytes));
  call_.workspace = keep(std::vector<std::byte>(call_.workspace_bytes));
}

void PreparedCall::run() {
  check(extattn_run(op_.get(), &call_));
  if (hardware_.gpu != nullptr) check(hardware_.gpu->wait(nullptr));
}

}  // namespace extattn::timing
