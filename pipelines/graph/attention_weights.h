#pragma once

#include <vector>

#include "pipelines/graph/graph.h"

namespace extattn::model {

// A layer's attention as an engine takes it.
class AttentionWeights {
 public:
  AttentionWeights(WeightSource& weights, const op::Attention& attention);

  // The length of each slot's value, as [heads, slots].
  [[nodiscard]] std::vector<float> value_lengths(const runtime::ExternalForm& form) const;

  extattn_weights pointers{};

 private:
  std::vector<std::vector<float>> tensors_;
};

}  // namespace extattn::model
