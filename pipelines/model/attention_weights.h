#pragma once

#include <span>
#include <string>
#include <vector>

#include "pipelines/model/loader.h"
#include "runtime/common/form.h"

namespace extattn::model {

// A block's attention as an engine takes it.
class AttentionWeights {
 public:
  AttentionWeights(Weights& weights, const std::string& name, const BlockConfig& config,
                   const TokenShape& tokens);

  // The length of each slot's value, as [heads, slots].
  [[nodiscard]] std::vector<float> value_lengths() const;

  runtime::Form form;
  extattn_weights pointers{};
  std::span<float> sole_reader;  // qkv, unless EA reads the input too

 private:
  std::vector<std::vector<float>> tensors_;
};

}  // namespace extattn::model
