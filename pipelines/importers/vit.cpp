#include "pipelines/importers/vit.h"

#include <array>
#include <cmath>
#include <utility>

namespace extattn::model {
namespace {

using std::size_t;
using Values = std::vector<float>;

// Each colour's share of Pillow's grey.
constexpr std::array<float, kColours> kLuma{0.299F, 0.587F, 0.114F};

class FoldedWeights final : public Weights {
 public:
  FoldedWeights(const Vit& vit, Size input, Safetensors& file, Layout layout)
      : Weights(file), vit_(vit), grid_(vit.patches.grid(input)), layout_(std::move(layout)) {}

  [[nodiscard]] bool has(const std::string& name) const override {
    if (name.ends_with(".qkv_bias")) return vit_.has_qkv_bias;
    if (name == "stem.0.bias") return !vit_.has_pre_norm;
    const bool is_projection_bias = name.ends_with(".out_bias") || name.ends_with(".mlp_in.bias") ||
                                    name.ends_with(".mlp_out.bias");
    return !is_projection_bias || vit_.has_projection_biases;
  }

 protected:
  Values read(const std::string& name, const Shape& shape) override {
    if (!has(name)) return Values(shape.front());
    if (name == "stem.0.weight") return stem();
    if (name == "class_token") return stored(name, {1, 1, vit_.channels});
    if (name == "registers") return stored(name, {1, vit_.registers, vit_.channels});
    if (name == "position") return positions(shape.front());
    Values values = stored(name, shape);
    if (vit_.has_layer_scale) fold_layer_scale(name, values);
    return values;
  }

 private:
  Values stored(const std::string& name, Shape shape) {
    const std::vector<std::string> parts = layout_(name);
    shape.front() /= parts.size();
    Values values;
    for (const std::string& part : parts) file().take(part, shape, values);
    return values;
  }

  Values stem() {
    const auto [width, height] = vit_.patches.size;
    Values filters = stored("stem.0.weight", {vit_.channels, vit_.colours, height, width});
    if (vit_.colours == kColours) return filters;
    Values coloured(filters.size() * kColours);
    const size_t area = width * height;
    for (size_t i = 0; i < coloured.size(); ++i) {
      coloured[i] = kLuma[i / area % kColours] * filters[(i / area / kColours * area) + (i % area)];
    }
    return coloured;
  }

  [[nodiscard]] Size learnt_grid(size_t prefix) const {
    const Size given = vit_.learnt_grid.value_or(grid_);
    if (given != Size{}) return given;
    const Shape shape = file().shape(layout_("position").front());
    if (shape.size() != 3 || shape[1] <= prefix) return grid_;
    const auto side = static_cast<size_t>(std::sqrt(static_cast<double>(shape[1] - prefix)));
    return {side, side};
  }

  // Tokens that have no position get zeros.
  Values positions(size_t tokens) {
    const size_t channels = vit_.channels;
    if (!vit_.has_positions) return Values(tokens * channels);
    const size_t prefix = vit_.prefix_has_positions ? tokens - grid_.area() : 0;
    const Size learnt = learnt_grid(prefix);
    Values values = resample_positions(stored("position", {1, prefix + learnt.area(), channels}),
                                       {learnt, channels, prefix}, grid_, vit_.resampling);
    values.insert(values.begin(), (tokens * channels) - values.size(), 0);
    return values;
  }

  // It multiplies each output of the layer before it, whose matrix is read before its bias.
  void fold_layer_scale(const std::string& name, Values& values) {
    const std::string block = name.substr(0, name.find('.', name.find('.') + 1));
    if (name.ends_with(".attention.out")) {
      scale_ = stored(block + ".attention_scale", {vit_.channels});
    } else if (name.ends_with(".mlp_out.weight")) {
      scale_ = stored(block + ".mlp_scale", {vit_.channels});
    } else if (!name.ends_with(".out_bias") && !name.ends_with(".mlp_out.bias")) {
      return;
    }
    const size_t inputs = values.size() / vit_.channels;
    for (size_t output = 0; output < vit_.channels; ++output) {
      for (float& value : std::span(&values[output * inputs], inputs)) value *= scale_.at(output);
    }
  }

  Vit vit_;
  Size grid_;
  Layout layout_;
  Values scale_;
};

}  // namespace

Architecture Vit::architecture(Size input) const {
  const auto [width, height] = patches.size;
  const bool is_convolution =
      width == height && patches.grid(input) == Patches{patches.size}.grid(input);
  const size_t kernel = is_convolution ? width : 1;
  Architecture result{.stem = {{channels, kernel, kernel, 0, Activation::none}},
                      .blocks = std::vector<BlockConfig>(blocks, {.mlp_channels = mlp_channels,
                                                                  .self = SelfConfig{heads},
                                                                  .activation = activation}),
                      .norm_eps = norm_eps,
                      .has_class_token = has_class_token,
                      .registers = registers,
                      .pool = pool,
                      .final_norm = final_norm};
  if (!is_convolution) result.patches = patches;
  if (has_pre_norm && blocks > 0) result.blocks.front().has_input_norm = true;
  // Where a choice makes no difference it keeps its default, which older model files can hold.
  if (pool != Pool::class_token && result.prefix_tokens() > 0) result.pools_prefix = pools_prefix;
  if (pool == Pool::class_token && final_norm == FinalNorm::after_pool) {
    result.final_norm = FinalNorm::before_pool;
  }
  return result;
}

std::unique_ptr<Weights> fold_weights(const Vit& vit, Size input, Safetensors& file,
                                      Layout layout) {
  return std::make_unique<FoldedWeights>(vit, input, file, std::move(layout));
}

}  // namespace extattn::model
