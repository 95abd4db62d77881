#include "pipelines/graph/builder.h"

#include <utility>

#include "pipelines/error.h"

namespace extattn::model {
namespace {

using std::size_t;

std::string text_of(const TensorType& type) {
  return std::to_string(type.rows()) + " x " + std::to_string(type.channels);
}

void require_fit(bool fits, const TensorType& one, const TensorType& other) {
  if (fits) return;
  throw Error("its layers do not fit together: one gives " + text_of(one) + " values and another " +
              text_of(other));
}

}  // namespace

Builder::Builder(const TensorType& input) : graph_{.tensors = {input}} {
  if (input.rows() == 0) throw Error("the image is smaller than one patch");
}

TensorId Builder::push(Operation operation, const TensorType& result, TensorId x,
                       std::optional<TensorId> other) {
  check(runtime::check_width("a layer's channels", result.channels));
  graph_.layers.push_back({std::move(operation), x, other, graph_.tensors.size(), stage_});
  graph_.tensors.push_back(result);
  return graph_.layers.back().y;
}

TensorId Builder::convolution(TensorId x, size_t outputs, Window window, op::Filters filters) {
  TensorType result = type(x);
  filters.shape = {result.grid.height, result.grid.width, result.channels, outputs,
                   window.kernel,      window.stride,     window.padding};
  filters.follows_pool = stage_ == Stage::head && !filters.is_linear;
  if (filters.groups == 0 || result.channels % filters.groups != 0 ||
      outputs % filters.groups != 0) {
    throw Error(filters.name + " does not fit the " + std::to_string(result.channels) +
                " channels before it");
  }
  if (!filters.is_pointwise()) {
    if (result.rows() != result.grid.area()) {
      throw Error(filters.name + " needs a grid of pixels, with no class token and not unfolded");
    }
    check(filters.shape.check());
    result.grid = {filters.shape.out_width(), filters.shape.out_height()};
  }
  return push(op::Convolution{std::move(filters)}, result.with_channels(outputs), x);
}

TensorId Builder::linear(TensorId x, size_t outputs, const std::string& name,
                         Activation activation) {
  return convolution(x, outputs, {1, 1},
                     {.name = name, .is_linear = true, .activation = activation});
}

TensorId Builder::attention(TensorId x, op::Attention attention) {
  return push(std::move(attention), type(x), x);
}

TensorId Builder::layer_norm(TensorId x, op::LayerNorm norm) {
  return push(std::move(norm), type(x), x);
}

TensorId Builder::add(TensorId x, TensorId residual, Activation activation) {
  require_fit(type(x) == type(residual), type(x), type(residual));
  return push(op::Add{activation}, type(x), x, residual);
}

TensorId Builder::scale(TensorId x, double factor) {
  return push(op::Blend{copy_taps(type(x).rows(), factor)}, type(x), x);
}

TensorId Builder::excite(TensorId x, TensorId gate) {
  require_fit(type(gate) == TensorType{{1, 1}, type(x).channels}, type(x), type(gate));
  return push(op::Excite{}, type(x), x, gate);
}

TensorId Builder::concatenate(TensorId x, TensorId more) {
  require_fit(type(x).with_channels(0) == type(more).with_channels(0), type(x), type(more));
  return push(op::Concatenate{}, type(x).with_channels(type(x).channels + type(more).channels), x,
              more);
}

TensorId Builder::embed(TensorId x, size_t prefix, decltype(op::Blend::constant) constant) {
  const TensorType grid = type(x);
  return push(op::Blend{copy_taps(grid.rows(), 1, prefix), std::move(constant)},
              {grid.grid, grid.channels, prefix}, x);
}

TensorType Builder::pooled(TensorId x, Window window) const {
  const auto [width, height] = type(x).grid;
  return {{runtime::divide_up(width, window.stride), runtime::divide_up(height, window.stride)},
          type(x).channels};
}

TensorId Builder::max_pool(TensorId x, Window window) {
  const TensorType result = pooled(x, window);
  return push(op::Max{window_taps(type(x).grid, result.grid, window)}, result, x);
}

TensorId Builder::mean_pool(TensorId x, Window window) {
  const TensorType result = pooled(x, window);
  return push(op::Blend{window_taps(type(x).grid, result.grid, window)}, result, x);
}

TensorId Builder::max(TensorId x, runtime::Range rows) {
  return push(op::Max{range_taps(rows)}, {{1, 1}, type(x).channels}, x);
}

TensorId Builder::mean(TensorId x, runtime::Range rows) {
  return push(op::Mean{rows}, {{1, 1}, type(x).channels}, x);
}

TensorId Builder::resize(TensorId x, const TensorType& result) {
  return push(op::Blend{resize_taps(type(x), result)}, result, x);
}

TensorId Builder::unfold(TensorId x, size_t patch) {
  TensorType result = pooled(x, {patch, patch});
  result.patch = patch;
  return resize(x, result);
}

TensorId Builder::fold(TensorId x, Size grid) { return resize(x, {grid, type(x).channels}); }

Graph Builder::finish(TensorId features, TensorId embedding, size_t classes) && {
  graph_.features = features;
  graph_.embedding = embedding;
  if (classes > 0) graph_.logits = linear(embedding, classes, "head");
  return std::move(graph_);
}

}  // namespace extattn::model
