#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "pipelines/graph/graph.h"

namespace extattn::model {

// Each function adds a layer, checks that its inputs suit it, and gives its result.
class Builder {
 public:
  explicit Builder(const TensorType& input);

  [[nodiscard]] TensorType type(TensorId tensor) const { return graph_.tensors[tensor]; }

  // Of the layers that follow.
  void set_stage(Stage stage) { stage_ = stage; }

  // It fills in the filters' shape.
  TensorId convolution(TensorId x, std::size_t outputs, Window window, op::Filters filters);
  TensorId linear(TensorId x, std::size_t outputs, const std::string& name,
                  Activation activation = Activation::none);
  TensorId attention(TensorId x, op::Attention attention);
  TensorId layer_norm(TensorId x, op::LayerNorm norm);
  TensorId add(TensorId x, TensorId residual, Activation activation = Activation::none);
  TensorId scale(TensorId x, double factor);
  TensorId excite(TensorId x, TensorId gate);
  TensorId concatenate(TensorId x, TensorId more);

  // Puts `prefix` rows of zeros before the grid's, and adds `constant` to all of them.
  TensorId embed(TensorId x, std::size_t prefix, decltype(op::Blend::constant) constant);

  // Both keep a last window that reaches past the image.
  TensorId max_pool(TensorId x, Window window);
  TensorId mean_pool(TensorId x, Window window);

  // To one row.
  TensorId max(TensorId x, runtime::Range rows);
  TensorId mean(TensorId x, runtime::Range rows);
  TensorId mean(TensorId x) { return mean(x, {0, type(x).rows()}); }

  // An image whose sides are no multiple of `patch` is enlarged, and shrunk when it is folded.
  TensorId unfold(TensorId x, std::size_t patch);
  TensorId fold(TensorId x, Size grid);

  // Adds the head, unless there are no classes.
  Graph finish(TensorId features, TensorId embedding, std::size_t classes) &&;

 private:
  TensorId push(Operation operation, const TensorType& result, TensorId x,
                std::optional<TensorId> other = {});
  TensorId resize(TensorId x, const TensorType& result);
  [[nodiscard]] TensorType pooled(TensorId x, Window window) const;

  Graph graph_;
  Stage stage_ = Stage::stem;
};

}  // namespace extattn::model
