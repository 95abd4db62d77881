// Makes layers out of a model's tensors, which are named as PyTorch names them.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/model/config.h"
#include "pipelines/model/outliers.h"
#include "pipelines/model/weights.h"

namespace extattn::model {

// What goes from block to block.
struct TokenShape {
  Size grid;
  std::size_t count;  // the grid's, and those before it
  std::size_t channels;
};

template <typename Layers>
struct Loader {
  Layers* layers;
  Weights* weights;
  float norm_eps;
  extattn_precision precision;

  void load(Layers::Convolution& layer, const std::string& name,
            const runtime::ConvolutionShape& shape) const {
    const auto [weight, bias] =
        parameters(name, {shape.out_channels, shape.in_channels, shape.kernel, shape.kernel});
    check(layer.init(layers->place(), shape, weight.data(), bias.data()));
  }

  void load(Layers::Linear& layer, const std::string& name, std::size_t outputs,
            std::size_t inputs) const {
    const auto [weight, bias] = parameters(name, {outputs, inputs});
    fill(layer, {weight.data(), inputs}, bias.data(), outputs, inputs);
  }

  void fill(Layers::Linear& layer, runtime::Rows<const float> weight, const float* bias,
            std::size_t outputs, std::size_t inputs) const {
    check(layer.init(layers->place(), weight, bias, outputs, inputs, {.meets_outliers = true}));
  }

  // `reader`, if it is given, is the one matrix that reads the result. It may be scaled up, and the
  // result scaled down by the factors that this returns, if it returns any.
  std::vector<float> load(Layers::LayerNorm& layer, const std::string& name, std::size_t channels,
                          std::span<float> reader = {}) const {
    auto [weight, bias] = parameters(name, {channels});
    std::vector<float> factors;
    if (precision == EXTATTN_INT8 && !reader.empty()) factors = tame_outliers(weight, bias, reader);
    check(layer.init(layers->place(), weight.data(), bias.data(), channels, norm_eps));
    return factors;
  }

  [[nodiscard]] std::array<std::vector<float>, 2> parameters(const std::string& name,
                                                             const Shape& shape) const {
    return {weights->take(name + ".weight", shape), weights->take(name + ".bias", {shape.front()})};
  }
};

}  // namespace extattn::model
