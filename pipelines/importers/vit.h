// A Vision Transformer as other libraries build it, and how it folds into extattn's network.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipelines/importers/positions.h"
#include "pipelines/model/config.h"
#include "pipelines/model/weights.h"

namespace extattn::model {

// The defaults are the original ViT's.
struct Vit {
  std::size_t colours = kColours;  // or 1, for grey
  Patches patches{{16, 16}};
  std::size_t channels = 768;
  std::size_t blocks = 12;
  std::size_t heads = 12;
  std::size_t mlp_channels = 3072;
  float norm_eps = 1e-6F;
  Activation activation = Activation::gelu;

  bool has_class_token = true;
  std::size_t registers = 0;
  bool has_positions = true;
  bool prefix_has_positions = true;
  // The positions are resampled from this grid. Zeros stand for whichever square the file holds.
  std::optional<Size> learnt_grid;
  Bicubic resampling = Bicubic::antialiased;

  bool has_pre_norm = false;  // which takes the place of the stem's bias
  bool has_qkv_bias = true;
  bool has_projection_biases = true;  // of attention's output and the MLP
  bool has_layer_scale = false;

  Pool pool = Pool::class_token;
  bool pools_prefix = false;
  FinalNorm final_norm = FinalNorm::before_pool;

  [[nodiscard]] Architecture architecture(Size input) const;
};

// What a file calls a tensor. Several names are equal pieces, joined along the first axis. Beside
// the names of docs/formats.md, it is asked for "blocks.I.attention_scale" and ".mlp_scale".
using Layout = std::function<std::vector<std::string>(const std::string& name)>;

std::unique_ptr<Weights> fold_weights(const Vit& vit, Size input, Safetensors& file, Layout layout);

}  // namespace extattn::model
