// The layers of a network on the CPU. gpu_layers.h has the same members.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <extattn/extattn.hpp>
#include <span>
#include <utility>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/model/class_token_attention.h"
#include "runtime/cpu/convolution.h"
#include "runtime/cpu/layer_norm.h"

namespace extattn::model {

class CpuLayers {
 public:
  using Linear = runtime::OwnedLinear;
  using Convolution = runtime::Convolution;
  using LayerNorm = runtime::LayerNorm;
  static constexpr bool kOnDevice = false;

  // An MLP takes this many hidden channels and tokens at a time.
  static constexpr std::size_t kMlpSlice = 768;
  static constexpr std::size_t kMostRowsAtOnce = runtime::kTallRows;
  static std::size_t rows_at_once(std::size_t rows) { return runtime::tall_step(rows); }

  explicit CpuLayers(const runtime::Hardware& hardware) : cpu_(hardware.cpu) {}

  // The first argument of a layer's `init`.
  [[nodiscard]] const runtime::Cpu& place() const { return cpu_; }

  const float* keep(std::vector<float> values) {
    return kept_.emplace_back(std::move(values)).data();
  }

  [[nodiscard]] std::unique_ptr<runtime::Engine> make_attention(const runtime::Form& form,
                                                                const extattn_weights& weights,
                                                                bool feeds_one_token) const {
    if (feeds_one_token && !form.external)
      return std::make_unique<ClassTokenAttention>(cpu_, form, weights);
    std::unique_ptr<runtime::Engine> engine;
    check(runtime::make_engine({cpu_}, form, &weights, engine));
    return engine;
  }

  void mean_pool(runtime::Rows<const float> x, std::size_t channels, std::size_t tokens,
                 float* mean) const {
    cpu_.target->mean_pool(view(x, channels, tokens), runtime::view(mean, channels));
  }

  static void max_pool(runtime::Rows<const float> x, std::size_t channels, std::size_t tokens,
                       float* maxima) {
    std::copy_n(x[0], channels, maxima);
    for (std::size_t token = 1; token < tokens; ++token) {
      std::transform(maxima, maxima + channels, x[token], maxima, [](float most, float value) {
        return std::isnan(value) ? value : std::max(most, value);
      });
    }
  }

  // Calls pass(input, output, workspace, team) with memory that the layers can reach.
  template <typename Pass>
  void run(std::span<const float> input, std::span<float> output, std::size_t workspace_bytes,
           Workspace& workspace, const runtime::Team& team, const Pass& pass) const {
    if (!workspace.reserve(workspace_bytes)) throw Error("out of memory", EXTATTN_OUT_OF_MEMORY);
    pass(input.data(), output.data(), workspace.data(), team);
  }

 private:
  runtime::Cpu cpu_;
  std::vector<std::vector<float>> kept_;
};

}  // namespace extattn::model
