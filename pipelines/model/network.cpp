#include "pipelines/model/network.h"

#include <algorithm>
#include <functional>
#include <string>

#include "pipelines/model/block.h"
#include "pipelines/model/cpu_layers.h"
#include "pipelines/model/framing.h"
#include "pipelines/model/gpu_layers.h"
#include "pipelines/model/head.h"
#include "pipelines/timing/stopwatch.h"

namespace extattn::model {
namespace {

using runtime::Arena;
using runtime::Rows;
using runtime::Team;
using std::size_t;

class StageClock {
 public:
  explicit StageClock(StageSeconds* seconds) : seconds_(seconds) {}

  void finished(Stage stage) {
    if (seconds_ == nullptr) return;
    (*seconds_)[static_cast<size_t>(stage)] += stopwatch_.seconds();
    stopwatch_ = {};
  }

 private:
  StageSeconds* seconds_;
  timing::Stopwatch stopwatch_;
};

struct Buffers : BlockBuffers {
  Rows<float> stem;  // two images, each layer reading one and writing the other
};

template <typename Layers>
class NetworkOf final : public Network {
 public:
  NetworkOf(const runtime::Hardware& hardware, const Config& config, Weights& weights)
      : layers_(hardware),
        cpu_(hardware.cpu),
        input_(config.preprocessing.input),
        patches_(config.architecture.patches) {
    const Loader<Layers> loader{&layers_, &weights, config.architecture.norm_eps, cpu_.precision};
    load_stem(loader, config);
    const std::vector<BlockConfig>& blocks = config.architecture.blocks;
    for (const BlockConfig& block : blocks) {
      const bool feeds_one_token =
          config.architecture.pool == Pool::class_token && &block == &blocks.back();
      load_block(loader, block, feeds_one_token ? 1 : tokens_.count);
    }
    head_.load(loader, config, tokens_);
    summary_.multiply_adds +=
        summary_.block_multiply_adds + (config.labels.size() * tokens_.channels);
    summary_.parameters = weights.count();
  }

  [[nodiscard]] const Summary& summary() const override { return summary_; }

  void run(std::span<const float> input, std::span<float> output, Workspace& workspace,
           const Team& team, StageSeconds* seconds) const override {
    // Null where `output` ends before it.
    const auto part = [&](float* all, size_t start) {
      return output.size() > start ? std::span(all, output.size()).subspan(start).data() : nullptr;
    };
    std::vector<float> patches;
    if (patches_) input = patches = cut_into_patches(input, input_, *patches_);
    layers_.run(input, output, workspace_bytes(team), workspace, team,
                [&](const float* image, float* result, void* memory, const Team& workers) {
                  Arena arena(memory);
                  forward(image, result, part(result, head_.outputs()),
                          part(result, head_.outputs() + tokens_.channels),
                          take_buffers(arena, workers), workers, StageClock(seconds));
                });
    head_.finish(output.subspan(head_.outputs()));
  }

  [[nodiscard]] size_t workspace_bytes(const Team& team) const override {
    Arena measured;
    take_buffers(measured, team);
    return measured.bytes();
  }

 private:
  struct StemLayer {
    Layers::Convolution convolution;
    Activation activation;
  };

  struct Block {
    std::optional<typename Layers::LayerNorm> input_norm;
    AttentionHalf<Layers> attention;
    MlpHalf<Layers> mlp;
    size_t kept;  // the tokens that anything later reads
    size_t attention_offset;
  };

  void load_stem(const Loader<Layers>& loader, const Config& config) {
    for (const runtime::ConvolutionShape& shape : config.stem_shapes()) {
      const std::string name = "stem." + std::to_string(stem_.size());
      stem_.push_back({{}, config.architecture.stem[stem_.size()].activation});
      loader.load(stem_.back().convolution, name, shape);
      summary_.multiply_adds +=
          shape.out_pixels() * shape.out_channels * shape.kernel * shape.kernel * shape.in_channels;
    }
    const runtime::ConvolutionShape& last = stem_.back().convolution.shape();
    prefix_tokens_ = config.architecture.prefix_tokens();
    tokens_ = {{last.out_width(), last.out_height()},
               prefix_tokens_ + last.out_pixels(),
               last.out_channels};
    summary_.grid = tokens_.grid;
    summary_.tokens = tokens_.count;
    summary_.embedding_floats = tokens_.channels;

    std::vector<float> prefix;
    if (config.architecture.has_class_token) {
      prefix = loader.weights->take("class_token", {tokens_.channels});
    }
    if (const size_t count = config.architecture.registers; count > 0) {
      const auto registers = loader.weights->take("registers", {count, tokens_.channels});
      prefix.insert(prefix.end(), registers.begin(), registers.end());
    }
    std::vector<float> position =
        loader.weights->take("position", {tokens_.count, tokens_.channels});
    std::ranges::transform(prefix, position, position.begin(), std::plus{});
    position_ = {layers_.keep(std::move(position)), tokens_.channels};
  }

  void load_block(const Loader<Layers>& loader, const BlockConfig& config, size_t kept) {
    const size_t index = blocks_.size();
    const std::string name = "blocks." + std::to_string(index);
    blocks_.push_back({{},
                       {loader, name, config, tokens_, kept},
                       {loader, name, tokens_.channels, config.mlp_channels, config.activation},
                       kept,
                       summary_.attention_floats});
    Block& block = blocks_.back();
    if (config.has_input_norm) {
      loader.load(block.input_norm.emplace(), name + ".input_norm", tokens_.channels);
    }
    if (const auto& external = block.attention.form().external) {
      summary_.memories.push_back({index, external->heads, external->slots,
                                   summary_.attention_floats, block.attention.value_lengths()});
      summary_.attention_floats += tokens_.count * external->all_slots();
    }
    const auto work = [&](size_t tokens) {
      return block.attention.multiply_adds(tokens) + block.mlp.multiply_adds(tokens);
    };
    summary_.block_multiply_adds += work(tokens_.count);
    summary_.skipped_multiply_adds += work(tokens_.count) - work(kept);
  }

  Buffers take_buffers(Arena& arena, const Team& team) const {
    size_t image = 0;
    BlockNeeds needs;
    for (const StemLayer& layer : stem_) {
      const runtime::ConvolutionShape& shape = layer.convolution.shape();
      if (&layer != &stem_.back()) image = std::max(image, shape.out_pixels() * shape.out_channels);
      needs.workspace_bytes = std::max(needs.workspace_bytes, layer.convolution.workspace_bytes());
    }
    for (const Block& block : blocks_) {
      block.attention.add_needs(needs, team);
      block.mlp.add_needs(needs);
    }
    const size_t widest = std::max({needs.hidden_channels, needs.inner_channels, tokens_.channels});
    const size_t rows = std::min(tokens_.count, Layers::kMostRowsAtOnce);
    return {
        {arena.take(tokens_.count, tokens_.channels), arena.take(tokens_.count, tokens_.channels),
         arena.take(2, tokens_.count * needs.inner_channels),
         arena.take_for_each(team.size(), rows * needs.hidden_channels),
         arena.take_for_each(team.size(), runtime::Linear::scratch_floats(widest, tokens_.count)),
         arena.take<std::byte>(1, needs.workspace_bytes).data},
        arena.take(2, image)};
  }

  void run_stem(const float* input, const Buffers& buffers, const Team& team) const {
    for (size_t i = 0; i < stem_.size(); ++i) {
      const auto& [convolution, activation] = stem_[i];
      const runtime::Destination to =
          i + 1 < stem_.size()
              ? runtime::Destination{{buffers.stem[i % 2], convolution.shape().out_channels},
                                     nullptr,
                                     activation}
              : runtime::Destination{buffers.tokens.from(prefix_tokens_),
                                     position_[prefix_tokens_]};
      convolution.run(input, to, buffers.layer_workspace, team);
      input = to.y.data;
    }
    // The mean of one token is a copy of it, on any device.
    for (size_t token = 0; token < prefix_tokens_; ++token) {
      layers_.mean_pool(position_.from(token), tokens_.channels, 1, buffers.tokens[token]);
    }
  }

  void forward(const float* input, float* logits, float* embedding, float* attention,
               Buffers buffers, const Team& team, StageClock clock) const {
    run_stem(input, buffers, team);
    clock.finished(Stage::stem);

    const size_t group = runtime::choose_products(*cpu_.target, cpu_.precision).group;
    for (const Block& block : blocks_) {
      if (block.input_norm) {
        block.input_norm->run(buffers.tokens, buffers.normed, tokens_.count);
        std::swap(buffers.tokens, buffers.normed);
      }
      const bool gives_attention = attention != nullptr && block.attention.form().external;
      block.attention.run(buffers, gives_attention ? attention + block.attention_offset : nullptr,
                          team);
      clock.finished(Stage::attention);
      block.mlp.run(buffers, block.kept,
                    team.for_work(block.mlp.multiply_adds(block.kept) / group));
      clock.finished(Stage::mlp);
    }

    head_.run(layers_, buffers, logits, embedding);
    clock.finished(Stage::head);
  }

  Layers layers_;
  runtime::Cpu cpu_;
  Size input_;
  std::optional<Patches> patches_;
  size_t prefix_tokens_ = 0;
  TokenShape tokens_{};
  Summary summary_{};
  std::vector<StemLayer> stem_;
  Rows<const float> position_;  // with the prefix tokens added to its first rows
  std::vector<Block> blocks_;
  Head<Layers> head_;
};

}  // namespace

std::unique_ptr<Network> Network::load(const runtime::Hardware& hardware, const Config& config,
                                       Weights& weights) {
  if (hardware.gpu != nullptr) {
    return std::make_unique<NetworkOf<GpuLayers>>(hardware, config, weights);
  }
  return std::make_unique<NetworkOf<CpuLayers>>(hardware, config, weights);
}

}  // namespace extattn::model
