// The two halves of a block. Each adds its result to the tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipelines/model/attention_weights.h"
#include "runtime/common/engine.h"

namespace extattn::model {

// The memory that blocks work in, and how much of it they need.
struct BlockBuffers {
  runtime::Rows<float> tokens;
  runtime::Rows<float> normed;
  runtime::Rows<float> inner;       // two rows, each with room for all tokens
  runtime::Rows<float> hidden;      // for each worker
  runtime::Rows<float> for_layers;  // for each worker
  void* layer_workspace;
};

struct BlockNeeds {
  std::size_t inner_channels = 0;
  std::size_t hidden_channels = 0;
  std::size_t workspace_bytes = 0;
};

template <typename Layers>
class AttentionHalf {
 public:
  // `kept` counts the tokens that anything later reads.
  AttentionHalf(const Loader<Layers>& loader, const std::string& block, const BlockConfig& config,
                const TokenShape& tokens, std::size_t kept)
      : tokens_(tokens), kept_(kept) {
    const std::size_t channels = tokens.channels;
    AttentionWeights weights(*loader.weights, block + ".attention", config, tokens);
    loader.load(norm_, block + ".attention_norm", channels, weights.sole_reader);
    if (config.external && config.external->inner_channels != 0) {
      const std::size_t inner = config.external->inner_channels;
      loader.load(before_.emplace(), block + ".attention_in", inner, channels);
      loader.load(after_.emplace(), block + ".attention_out", channels, inner);
    } else if (Layers::kOnDevice && !config.self) {
      // There, only a linear layer can add a residual.
      std::vector<float> identity(channels * channels);
      for (std::size_t i = 0; i < channels; ++i) identity[i * (channels + 1)] = 1;
      loader.fill(after_.emplace(), {identity.data(), channels}, nullptr, channels, channels);
    }
    weights.form.adds_residual = !after_;
    form_ = weights.form;
    value_lengths_ = weights.value_lengths();
    engine_ = loader.layers->make_attention(form_, weights.pointers, kept == 1);
    check(engine_->check_limits(call()));
  }

  [[nodiscard]] const runtime::Form& form() const { return form_; }
  [[nodiscard]] const std::vector<float>& value_lengths() const { return value_lengths_; }

  // Where only the first `outputs` tokens are wanted.
  [[nodiscard]] std::size_t multiply_adds(std::size_t outputs) const {
    const std::size_t channels = tokens_.channels;
    const std::size_t each = form_.multiply_adds_per_token(tokens_.count);
    if (!form_.external) {
      return (outputs * each) + ((tokens_.count - outputs) * 2 * channels * channels);
    }
    return (tokens_.count * each) +
           (before_ ? (tokens_.count + outputs) * channels * form_.channels() : 0);
  }

  void add_needs(BlockNeeds& needs, const runtime::Team& team) const {
    if (after_) needs.inner_channels = std::max(needs.inner_channels, form_.channels());
    needs.workspace_bytes = std::max(needs.workspace_bytes, engine_->workspace_bytes(call(), team));
  }

  // `attention`, if it is not null, gets EA's weights.
  void run(const BlockBuffers& buffers, float* attention, const runtime::Team& team) const {
    const runtime::Rows<float> inner_x{buffers.inner[0], form_.channels()};
    const runtime::Rows<float> inner_y{buffers.inner[1], form_.channels()};
    // Normalising a value takes about as long as 16 multiply-adds.
    const runtime::Team workers =
        team.for_work(tokens_.count * tokens_.channels * (after_ ? form_.channels() : 16));
    workers.parallel_for(tokens_.count, kTokenGroup, [&](std::size_t worker, runtime::Range part) {
      norm_.run(buffers.tokens.from(part.begin), buffers.normed.from(part.begin), part.size());
      if (!before_) return;
      before_->run(buffers.normed.from(part.begin), {inner_x.from(part.begin)}, part.size(),
                   buffers.for_layers[worker]);
    });

    extattn_call all = call();
    all.x = before_ ? inner_x.data : buffers.normed.data;
    all.y = after_ ? inner_y.data : buffers.tokens.data;
    all.workspace = buffers.layer_workspace;
    all.attention = attention;
    check(engine_->run(all, after_ ? nullptr : all.y, team));

    if (!after_) return;
    const runtime::Destination added{buffers.tokens, buffers.tokens.data};
    workers.parallel_for(kept_, kTokenGroup, [&](std::size_t worker, runtime::Range part) {
      after_->run(inner_y.from(part.begin), added.from(part.begin), part.size(),
                  buffers.for_layers[worker]);
    });
  }

 private:
  [[nodiscard]] extattn_call call() const {
    return {.batch = 1, .tokens = tokens_.count, .on_device = Layers::kOnDevice ? 1 : 0};
  }

  TokenShape tokens_;
  std::size_t kept_;
  runtime::Form form_;
  std::vector<float> value_lengths_;
  Layers::LayerNorm norm_;
  std::optional<typename Layers::Linear> before_;
  std::unique_ptr<runtime::Engine> engine_;
  std::optional<typename Layers::Linear> after_;
};

// A wide MLP is run as a sum of narrower ones, so that its hidden values stay in cache.
template <typename Layers>
class MlpHalf {
 public:
  MlpHalf(const Loader<Layers>& loader, const std::string& block, std::size_t channels,
          std::size_t hidden, Activation activation)
      : channels_(channels), hidden_(hidden), activation_(activation) {
    auto in = loader.parameters(block + ".mlp_in", {hidden, channels});
    const auto out = loader.parameters(block + ".mlp_out", {channels, hidden});
    loader.load(norm_, block + ".mlp_norm", channels, in[0]);
    const std::size_t count = runtime::divide_up(hidden, Layers::kMlpSlice);
    const std::size_t width = runtime::round_up(runtime::divide_up(hidden, count), 64);
    runtime::Range{0, hidden}.in_steps(width, [&](runtime::Range part) {
      Slice& slice = slices_.emplace_back();
      loader.fill(slice.in, {&in[0][part.begin * channels], channels}, &in[1][part.begin],
                  part.size(), channels);
      loader.fill(slice.out, {&out[0][part.begin], hidden},
                  part.begin == 0 ? out[1].data() : nullptr, channels, part.size());
    });
  }

  [[nodiscard]] std::size_t multiply_adds(std::size_t tokens) const {
    return 2 * tokens * channels_ * hidden_;
  }

  void add_needs(BlockNeeds& needs) const {
    needs.hidden_channels = std::max(needs.hidden_channels, slices_.front().in.outputs());
  }

  // Tokens do not meet here, so a worker takes its own through all of it.
  void run(const BlockBuffers& buffers, std::size_t tokens, const runtime::Team& team) const {
    team.parallel_for(tokens, kTokenGroup, [&](std::size_t worker, runtime::Range part) {
      part.in_steps(Layers::rows_at_once(part.size()), [&](runtime::Range rows) {
        const runtime::Rows<float> x = buffers.tokens.from(rows.begin);
        const runtime::Rows<float> normed = buffers.normed.from(rows.begin);
        norm_.run(x, normed, rows.size());
        for (const Slice& slice : slices_) {
          const runtime::Rows<float> hidden{buffers.hidden[worker], slice.in.outputs()};
          slice.in.run(normed, {hidden, nullptr, activation_}, rows.size(),
                       buffers.for_layers[worker]);
          slice.out.run(hidden, {x, x.data}, rows.size(), buffers.for_layers[worker]);
        }
      });
    });
  }

 private:
  struct Slice {
    Layers::Linear in;
    Layers::Linear out;
  };

  std::size_t channels_;
  std::size_t hidden_;
  Activation activation_;
  Layers::LayerNorm norm_;
  std::vector<Slice> slices_;
};

}  // namespace extattn::model
