// From the last block's tokens to an embedding and logits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "pipelines/model/block.h"

namespace extattn::model {

template <typename Layers>
class Head {
 public:
  void load(const Loader<Layers>& loader, const Config& config, const TokenShape& tokens) {
    const Architecture& architecture = config.architecture;
    channels_ = tokens.channels;
    final_norm_ = architecture.final_norm;
    pooled_ = {architecture.pools_prefix ? 0 : architecture.prefix_tokens(), tokens.count};
    if (architecture.pool == Pool::class_token) pooled_ = {0, 1};
    pool_ = pooled_.size() > 1 ? architecture.pool : Pool::mean;

    const std::size_t classes = config.labels.size();
    auto [weight, bias] = classes > 0 ? loader.parameters("head", {classes, channels_})
                                      : std::array<std::vector<float>, 2>{};
    if (final_norm_ != FinalNorm::none) factors_ = loader.load(norm_, "norm", channels_, weight);
    if (classes > 0)
      loader.fill(linear_, {weight.data(), channels_}, bias.data(), classes, channels_);
  }

  [[nodiscard]] std::size_t outputs() const { return linear_.outputs(); }

  // In the host's memory, after `run`. What follows the embedding is left alone.
  void finish(std::span<float> embedding) const {
    std::ranges::transform(embedding, factors_, embedding.begin(), std::multiplies{});
  }

  // `embedding` may be null.
  void run(const Layers& layers, const BlockBuffers& buffers, float* logits,
           float* embedding) const {
    // Each step reads x and writes `to`, and the two buffers take turns at that.
    runtime::Rows<float> x = buffers.tokens.from(pooled_.begin);
    runtime::Rows<float> to = buffers.normed;
    runtime::Rows<float> other = buffers.tokens;
    const auto next = [&] {
      x = to;
      std::swap(to, other);
    };
    std::size_t count = pooled_.size();
    if (final_norm_ == FinalNorm::before_pool) {
      norm_.run(x, to, count);
      next();
    }
    if (pool_ != Pool::mean) {
      layers.max_pool(x, channels_, count, to[0]);
      if (pool_ == Pool::mean_max) layers.mean_pool(x, channels_, count, to[1]);
      count = pool_ == Pool::mean_max ? 2 : 1;
      next();
    }
    layers.mean_pool(x, channels_, count, to[0]);
    next();
    if (final_norm_ == FinalNorm::after_pool) {
      norm_.run(x, to, 1);
      next();
    }
    if (embedding != nullptr) layers.mean_pool(x, channels_, 1, embedding);
    if (outputs() > 0) linear_.run(x, {{logits, outputs()}}, 1, buffers.for_layers[0]);
  }

 private:
  std::size_t channels_ = 0;
  runtime::Range pooled_{};
  Pool pool_ = Pool::mean;  // of a single token, always
  FinalNorm final_norm_ = FinalNorm::none;
  Layers::LayerNorm norm_;
  std::vector<float> factors_;  // that the norm's result has been divided by
  Layers::Linear linear_;
};

}  // namespace extattn::model
