// A network as a list of layers on typed tensors. It names its weights, and holds none.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "generators/plan/constants.h"
#include "pipelines/graph/row_taps.h"
#include "pipelines/graph/tensors.h"
#include "runtime/common/convolution_shape.h"
#include "runtime/common/form.h"

namespace extattn::model {

using TensorId = std::size_t;

// From the name of a part of a block, as docs/formats.md has it, to what a file calls it.
using Naming = std::function<std::string(const std::string& part)>;

// A layer's `name` is that of its PyTorch module, so its tensors are NAME.weight and so on.
namespace op {

// A convolution or a linear layer, with what always follows it.
struct Filters {
  std::string name;
  runtime::ConvolutionShape shape{};
  std::size_t groups = 1;
  bool is_linear = false;  // its weight is a matrix
  bool has_bias = true;
  std::string batch_norm;  // empty if there is none
  Activation activation = Activation::none;
  bool follows_pool = false;     // a convolution in the head, whose error no pooling averages out
  float least_input = kNoBound;  // see bound_inputs

  [[nodiscard]] bool is_pointwise() const {
    return shape.kernel == 1 && shape.stride == 1 && groups == 1;
  }
  [[nodiscard]] std::size_t depth() const {
    return shape.in_channels / groups * shape.kernel * shape.kernel;
  }
};

// The other input, if there is one, is added before the activation.
struct Convolution {
  Filters filters;
  // A pointwise layer before it, whose results are used piece by piece while they are in cache.
  std::optional<Filters> producer;
};

// The other input, if there is one, is added.
struct Attention {
  runtime::Form form;
  Naming name;
};

struct LayerNorm {
  std::string name;
  float eps;
  // The one matrix that reads the result, and its rows. See outliers.h.
  std::string reader;
  std::size_t reader_rows = 0;
  bool makes_embedding = false;
};

struct Add {
  Activation activation;
};

// Each row is a weighted sum of the input's rows, plus a constant if there is one.
struct Blend {
  RowTaps taps;
  std::function<std::vector<float>(WeightSource&)> constant;
};

struct Max {
  RowTaps taps;
};

struct Mean {
  runtime::Range rows;
};

// Scales each channel by the hard sigmoid of the other input.
struct Excite {};

// Along the channels.
struct Concatenate {};

}  // namespace op

using Operation = std::variant<op::Convolution, op::Attention, op::LayerNorm, op::Add, op::Blend,
                               op::Max, op::Mean, op::Excite, op::Concatenate>;

// What `extattn bench` times apart. The stem is every convolution outside a block of attention.
enum class Stage : std::uint8_t { stem, attention, mlp, head };
inline constexpr std::array kStageNames{"stem", "attention", "mlp", "head"};

struct Layer {
  Operation operation;
  TensorId x;
  std::optional<TensorId> other;
  TensorId y;
  Stage stage;

  // Whether each row of y depends on the same row of its inputs alone.
  [[nodiscard]] bool is_row_wise() const {
    if (const auto* convolution = std::get_if<op::Convolution>(&operation))
      return convolution->filters.is_pointwise();
    return std::holds_alternative<op::LayerNorm>(operation) ||
           std::holds_alternative<op::Add>(operation);
  }

  // Whether the other input is added to y, and so must be laid out as y is.
  [[nodiscard]] bool has_residual() const {
    return other && !std::holds_alternative<op::Excite>(operation) &&
           !std::holds_alternative<op::Concatenate>(operation);
  }
};

struct Graph {
  static constexpr TensorId kInput = 0;

  std::vector<TensorType> tensors;
  std::vector<Layer> layers;   // each after those that it reads
  TensorId features = kInput;  // what is pooled
  TensorId embedding = kInput;
  std::optional<TensorId> logits;

  [[nodiscard]] bool is_output(TensorId tensor) const {
    return tensor == embedding || tensor == logits;
  }
};

}  // namespace extattn::model
