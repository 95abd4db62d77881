#include "pipelines/graph/attention_weights.h"

#include <cmath>
#include <string>
#include <tuple>

namespace extattn::model {

AttentionWeights::AttentionWeights(WeightSource& weights, const op::Attention& attention) {
  const auto take = [&](const std::string& matrix, const std::string& bias, Shape shape) {
    const float* const values =
        tensors_.emplace_back(weights.take(attention.name("attention." + matrix), shape)).data();
    shape.pop_back();
    const auto& biases =
        tensors_.emplace_back(weights.take_if_present(attention.name("attention." + bias), shape));
    return std::pair(values, biases.empty() ? nullptr : biases.data());
  };
  if (const auto& ea = attention.form.external) {
    const auto memory = [&](std::size_t rows, std::size_t columns) {
      return ea->head_mode == EXTATTN_HEADS_SPLIT ? Shape{ea->heads, rows, columns}
                                                  : Shape{rows, columns};
    };
    std::tie(pointers.mk, pointers.key_bias) =
        take("mk", "key_bias", memory(ea->memory_slots(), ea->inputs()));
    std::tie(pointers.mv, pointers.value_bias) =
        take("mv", "value_bias", memory(ea->outputs(), ea->memory_slots()));
  }
  if (const auto& sa = attention.form.self) {
    const std::size_t channels = sa->channels;
    std::tie(pointers.qkv, pointers.qkv_bias) = take("qkv", "qkv_bias", {3 * channels, channels});
    std::tie(pointers.out, pointers.out_bias) = take("out", "out_bias", {channels, channels});
  }
}

std::vector<float> AttentionWeights::value_lengths(const runtime::ExternalForm& form) const {
  const std::size_t columns = form.memory_slots();
  std::vector<float> lengths(form.all_slots());
  for (std::size_t slot = 0; slot < lengths.size(); ++slot) {
    const std::size_t matrix = form.head_mode == EXTATTN_HEADS_SPLIT ? slot / columns : 0;
    const float* const column =
        pointers.mv + (matrix * form.outputs() * columns) + (slot % columns);
    double squares = 0;
    for (std::size_t row = 0; row < form.outputs(); ++row)
      squares += std::pow(column[row * columns], 2);
    lengths[slot] = static_cast<float>(std::sqrt(squares));
  }
  return lengths;
}

}  // namespace extattn::model
