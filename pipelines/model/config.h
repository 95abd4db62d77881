// What a model file's metadata says. See docs/model-format.md.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "generators/constants.h"
#include "pipelines/model/safetensors.h"
#include "runtime/operators/resize.h"

namespace extattn::model {

struct StemLayerConfig {
  std::size_t channels;
  std::size_t kernel;
  std::size_t stride;
  std::size_t padding;
  Activation activation;
};

struct BlockConfig {
  std::size_t slots;
  std::size_t sa_heads;
  std::size_t mlp_channels;
};

struct Architecture {
  std::vector<StemLayerConfig> stem;
  std::vector<BlockConfig> blocks;
  float norm_eps;
};

struct Preprocessing {
  std::size_t width;
  std::size_t height;
  runtime::Filter filter;
  std::array<float, kColours> mean;
  std::array<float, kColours> deviation;
};

struct Config {
  Architecture architecture;
  Preprocessing preprocessing;
  std::vector<std::string> labels;
};

Config read_config(const Safetensors& file);

}  // namespace extattn::model
