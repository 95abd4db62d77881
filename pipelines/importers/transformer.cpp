// A stem of convolutions, positions, blocks and a pool: any ViT, and what `train` builds anew.
#include <algorithm>
#include <functional>
#include <utility>

#include "pipelines/error.h"
#include "pipelines/importers/architectures.h"

namespace extattn::model {
namespace {

using std::size_t;

// A small file could otherwise ask for any amount of work. A pixel counts as at least a cache line.
constexpr size_t kMaxStemValues = size_t{1} << 28;
constexpr size_t kLeastCountedChannels = 16;

TensorId add_stem(Builder& builder, const std::vector<StemLayerConfig>& stem) {
  TensorId x = Graph::kInput;
  size_t values = 0;
  for (size_t i = 0; i < stem.size(); ++i) {
    const auto& [channels, kernel, stride, padding, activation] = stem[i];
    x = builder.convolution(x, channels, {kernel, stride, padding},
                            {.name = "stem." + std::to_string(i), .activation = activation});
    values += builder.type(x).rows() * std::max(channels, kLeastCountedChannels);
    if (values > kMaxStemValues) {
      throw Error("the stem makes more than " + std::to_string(kMaxStemValues) + " values",
                  EXTATTN_UNSUPPORTED);
    }
  }
  return x;
}

TensorId add_positions(Builder& builder, TensorId x, const Architecture& architecture) {
  const size_t channels = builder.type(x).channels;
  const size_t tokens = architecture.prefix_tokens() + builder.type(x).rows();
  const auto learnt = [=, has_class_token = architecture.has_class_token,
                       registers = architecture.registers](WeightSource& weights) {
    std::vector<float> prefix;
    if (has_class_token) prefix = weights.take("class_token", {channels});
    if (registers > 0) {
      const auto more = weights.take("registers", {registers, channels});
      prefix.insert(prefix.end(), more.begin(), more.end());
    }
    std::vector<float> position = weights.take("position", {tokens, channels});
    std::ranges::transform(prefix, position, position.begin(), std::plus{});
    return position;
  };
  return builder.embed(x, architecture.prefix_tokens(), learnt);
}

TensorId add_pool(Builder& builder, TensorId x, const Architecture& architecture) {
  const runtime::Range rows{architecture.pools_prefix ? 0 : architecture.prefix_tokens(),
                            builder.type(x).rows()};
  if (architecture.pool == Pool::mean) return builder.mean(x, rows);
  if (architecture.pool == Pool::max) return builder.max(x, rows);
  if (architecture.pool == Pool::class_token) return builder.mean(x, {0, 1});
  const TensorId mean = builder.mean(x, rows);
  if (architecture.pool == Pool::class_and_mean)
    return builder.concatenate(builder.mean(x, {0, 1}), mean);
  return builder.scale(builder.add(builder.max(x, rows), mean), 0.5);
}

}  // namespace

Graph build_transformer(const Config& config) {
  const Architecture& architecture = config.architecture;
  const Size input = config.preprocessing.input;
  const auto& patches = architecture.patches;
  Builder builder(patches ? TensorType{patches->grid(input), patches->channels()}
                          : TensorType{input, kColours});
  TensorId x = add_positions(builder, add_stem(builder, architecture.stem), architecture);
  const TensorId tokens = x =
      add_blocks(builder, x, architecture.blocks, "blocks", architecture.norm_eps);

  builder.set_stage(Stage::head);
  const size_t classes = config.labels.size();
  const op::LayerNorm norm{"norm", architecture.norm_eps, "head.weight",
                           architecture.pool == Pool::class_and_mean ? 0 : classes, true};
  if (architecture.final_norm == FinalNorm::before_pool) x = builder.layer_norm(x, norm);
  x = add_pool(builder, x, architecture);
  if (architecture.final_norm == FinalNorm::after_pool) x = builder.layer_norm(x, norm);
  return std::move(builder).finish(tokens, x, classes);
}

Graph build_graph(const Config& config, Weights& weights) {
  const auto& backbone = config.architecture.backbone;
  return backbone ? build_cnn(config, *backbone, weights) : build_transformer(config);
}

}  // namespace extattn::model
