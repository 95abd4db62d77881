// The block of attention that every family uses.
#include "pipelines/error.h"
#include "pipelines/importers/architectures.h"

namespace extattn::model {
namespace {

runtime::Form form_of(const BlockConfig& block, const TensorType& tokens) {
  extattn_hybrid_config config{.over = block.over};
  if (const auto& ea = block.external) {
    config.ea = {.channels = tokens.channels,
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

TensorId add_attention(Builder& builder, TensorId x, const BlockConfig& block, const Naming& name,
                       float eps) {
  const std::size_t channels = builder.type(x).channels;
  const std::size_t inner = block.external ? block.external->inner_channels : 0;
  TensorId y = builder.layer_norm(
      x, {name("attention_norm"), eps, name("attention.qkv"), block.external ? 0 : 3 * channels});
  if (inner != 0) y = builder.linear(y, inner, name("attention_in"));
  y = builder.attention(y, {form_of(block, builder.type(y)), name});
  if (inner != 0) y = builder.linear(y, channels, name("attention_out"));
  return builder.add(y, x);
}

TensorId add_mlp(Builder& builder, TensorId x, const BlockConfig& block, const Naming& name,
                 float eps) {
  const std::size_t hidden = block.mlp_channels;
  TensorId y = x;
  if (block.mlp_kernel == 0)
    y = builder.layer_norm(x, {name("mlp_norm"), eps, name("mlp_in") + ".weight", hidden});
  y = builder.linear(y, hidden, name("mlp_in"), block.activation);
  if (block.mlp_kernel != 0) {
    y = builder.convolution(
        y, hidden, {block.mlp_kernel, 1, block.mlp_kernel / 2},
        {.name = name("mlp_depthwise"), .groups = hidden, .activation = block.activation});
  }
  return builder.add(builder.linear(y, builder.type(x).channels, name("mlp_out")), x);
}

}  // namespace

TensorId add_block(Builder& builder, TensorId x, const BlockConfig& block, const Naming& name,
                   float norm_eps) {
  builder.set_stage(Stage::attention);
  if (block.has_input_norm) x = builder.layer_norm(x, {name("input_norm"), norm_eps});
  x = add_attention(builder, x, block, name, norm_eps);
  builder.set_stage(Stage::mlp);
  x = add_mlp(builder, x, block, name, norm_eps);
  builder.set_stage(Stage::stem);
  return x;
}

TensorId add_blocks(Builder& builder, TensorId x, const std::vector<BlockConfig>& blocks,
                    const std::string& prefix, float norm_eps) {
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const auto name = [block = prefix + "." + std::to_string(i) + "."](const std::string& part) {
      return block + part;
    };
    x = add_block(builder, x, blocks[i], name, norm_eps);
  }
  return x;
}

}  // namespace extattn::model
