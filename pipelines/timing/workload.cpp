#include "pipelines/timing/workload.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "pipelines/error.h"

namespace extattn::timing {
namespace {

constexpr const char* kWorkloadsJson =
#include <workloads.json.inc>
    ;

Operator random_operator(const Workload& workload, const extattn_options& options) {
  const std::size_t channels = workload.channels;
  const auto mk = random_values(workload.slots * channels, channels, 1);
  const auto mv = random_values(channels * workload.slots, workload.slots, 2);
  const extattn_ea_config ea{channels, workload.slots, mk.data(), mv.data()};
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

double Workload::flops() const {
  const std::size_t self = sa_heads == 0 ? 0 : (4 * channels) + (2 * tokens);
  return 2.0 * static_cast<double>(batch * tokens * channels * ((2 * slots) + self));
}

std::vector<Workload> standard_workloads() {
  std::vector<Workload> workloads;
  for (const auto& entry : nlohmann::json::parse(kWorkloadsJson)) {
    workloads.push_back(
        {entry.at("name"), entry.at("B"), entry.at("N"), entry.at("D"), entry.at("S")});
  }
  workloads.push_back({"hybrid-vit-tiny", 1, 197, 192, 64, 3});
  workloads.push_back({"hybrid-long", 1, 1024, 128, 64, 4});
  workloads.push_back({"hybrid-batch", 8, 64, 128, 64, 4});
  return workloads;
}

PreparedCall::PreparedCall(const Workload& workload, const extattn_options& options)
    : op_(random_operator(workload, options)), call_{workload.batch, workload.tokens} {
  check(op_.status());
  const std::size_t count = workload.batch * workload.tokens * workload.channels;
  check(x_.assign(count, random_values(count, 1, 5).data()));
  check(y_.assign(count));
  call_.x = x_.data();
  call_.y = y_.data();
}

void PreparedCall::run() { check(op_.run(call_, workspace_)); }

}  // namespace extattn::timing
