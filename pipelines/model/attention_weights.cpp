#include "pipelines/model/attention_weights.h"

#include <cmath>

namespace extattn::model {
namespace {

runtime::Form form_of(const BlockConfig& block, const TokenShape& tokens) {
  extattn_hybrid_config config{.over = block.over};
  if (const auto& ea = block.external) {
    config.ea = {.channels = ea->inner_channels != 0 ? ea->inner_channels : tokens.channels,
                 .slots = ea->slots,
                 .norm = ea->norm,
                 .heads = ea->heads,
                 .head_mode = ea->head_mode,
                 .eps = ea->eps ? &*ea->eps : nullptr};
  }
  if (const auto& sa = block.self) {
    config.sa = {.channels = tokens.channels,
                 .heads = sa->heads,
                 .window = sa->window ? &*sa->window : nullptr};
  }
  if (block.over == EXTATTN_OVER_GRID) {
    config.grid_height = tokens.grid.height;
    config.grid_width = tokens.grid.width;
  }
  runtime::Form form;
  extattn_weights none{};
  if (block.self && block.external) {
    check(runtime::read(config, form, none));
  } else {
    check(block.self ? runtime::read(config.sa, form, none) : runtime::read(config.ea, form, none));
  }
  return form;
}

}  // namespace

AttentionWeights::AttentionWeights(Weights& weights, const std::string& name,
                                   const BlockConfig& config, const TokenShape& tokens)
    : form(form_of(config, tokens)) {
  const auto take = [&](const char* matrix, const char* bias, Shape shape) {
    const float* const values = tensors_.emplace_back(weights.take(name + matrix, shape)).data();
    shape.pop_back();
    const auto& biases = tensors_.emplace_back(weights.take_if_present(name + bias, shape));
    return std::pair(values, biases.empty() ? nullptr : biases.data());
  };
  if (const auto& ea = form.external) {
    const auto memory = [&](std::size_t rows, std::size_t columns) {
      return ea->head_mode == EXTATTN_HEADS_SPLIT ? Shape{ea->heads, rows, columns}
                                                  : Shape{rows, columns};
    };
    std::tie(pointers.mk, pointers.key_bias) =
        take(".mk", ".key_bias", memory(ea->memory_slots(), ea->inputs()));
    std::tie(pointers.mv, pointers.value_bias) =
        take(".mv", ".value_bias", memory(ea->outputs(), ea->memory_slots()));
  }
  if (form.self) {
    const std::size_t channels = tokens.channels;
    std::tie(pointers.qkv, pointers.qkv_bias) = take(".qkv", ".qkv_bias", {3 * channels, channels});
    if (!form.external) sole_reader = tensors_.front();
    std::tie(pointers.out, pointers.out_bias) = take(".out", ".out_bias", {channels, channels});
  }
}

std::vector<float> AttentionWeights::value_lengths() const {
  const auto& ea = form.external;
  if (!ea) return {};
  const std::size_t columns = ea->memory_slots();
  std::vector<float> lengths(ea->all_slots());
  for (std::size_t slot = 0; slot < lengths.size(); ++slot) {
    const std::size_t matrix = ea->head_mode == EXTATTN_HEADS_SPLIT ? slot / columns : 0;
    const float* const column = pointers.mv + (matrix * ea->outputs() * columns) + (slot % columns);
    double squares = 0;
    for (std::size_t row = 0; row < ea->outputs(); ++row)
      squares += std::pow(column[row * columns], 2);
    lengths[slot] = static_cast<float>(std::sqrt(squares));
  }
  return lengths;
}

}  // namespace extattn::model
