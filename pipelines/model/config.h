// A model apart from its weights. See docs/formats.md.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/plan/constants.h"
#include "pipelines/model/safetensors.h"
#include "runtime/cpu/resize.h"

namespace extattn::model {

class Field;

inline constexpr const char* kFormat = "extattn-classifier";
inline constexpr const char* kFormatVersion = "4";

inline constexpr std::size_t kMaxRegisters = 1024;
inline constexpr std::size_t kMaxLayers = 1024;
inline constexpr std::size_t kMaxInputSide = 4096;
inline constexpr std::size_t kMaxLabels = 500'000;

struct StemLayerConfig {
  std::size_t channels;
  std::size_t kernel;
  std::size_t stride;
  std::size_t padding;
  Activation activation;
};

struct ExternalConfig {
  std::size_t slots;
  std::size_t heads = 1;
  extattn_norm norm = EXTATTN_L2_SOFTMAX;
  extattn_head_mode head_mode = EXTATTN_HEADS_FULL;
  std::optional<double> eps;
  std::size_t inner_channels = 0;  // 0: no linear layers around it
};

struct SelfConfig {
  std::size_t heads;
  std::optional<std::size_t> window;
};

// A hybrid block has both kinds of attention.
struct BlockConfig {
  std::size_t mlp_channels;
  std::optional<SelfConfig> self;
  std::optional<ExternalConfig> external;
  extattn_low_pass over = EXTATTN_OVER_TOKENS;
  bool has_input_norm = false;
  Activation activation = Activation::gelu;  // of the MLP
  std::size_t mlp_kernel = 0;                // of a depthwise convolution in the MLP, if it has one
};

enum class Library : std::uint8_t { timm, transformers };
enum class Family : std::uint8_t { resnet, mobilenet, mobilevit };

// A convolutional network as another library builds it.
struct Backbone {
  Library library;
  std::string name;
  Family family;
  std::map<std::string, std::string> arguments;  // each in JSON
  bool strides_in_first_stage = false;
  bool strides_in_first_layer = false;                       // of a bottleneck
  std::map<std::string, std::vector<BlockConfig>> replaced;  // by the name of the library's block
};

// Each becomes one pixel before the stem, whose kernels can only be square.
struct Patches {
  Size size;
  bool pads = false;  // with zeros, where the last ones would be left out

  [[nodiscard]] Size grid(Size image) const;
  [[nodiscard]] std::size_t channels() const { return kColours * size.width * size.height; }
};

enum class Pool : std::uint8_t { mean, class_token, max, mean_max, class_and_mean };
enum class FinalNorm : std::uint8_t { before_pool, after_pool, none };
enum class Scores : std::uint8_t { softmax, sigmoid, none };
enum class Fit : std::uint8_t { stretch, cover, contain };

// What a model file calls each, in the order of its enum.
inline constexpr std::array kActivationNames{"none", "relu", "gelu", "hardswish", "silu"};
inline constexpr std::array kLibraryNames{"timm", "transformers"};
inline constexpr std::array kPoolNames{"mean", "class", "max", "mean_max", "class_and_mean"};
inline constexpr std::array kFinalNormNames{"before_pool", "after_pool", "none"};
inline constexpr std::array kScoresNames{"softmax", "sigmoid", "none"};
inline constexpr std::array kFitNames{"stretch", "cover", "contain"};
inline constexpr std::array kFilterNames{"bilinear", "bicubic", "lanczos", "box", "hamming"};

// With a backbone, the blocks follow its last feature map, and only the eps and the scores apply.
struct Architecture {
  std::vector<StemLayerConfig> stem;
  std::vector<BlockConfig> blocks;
  float norm_eps;
  bool has_class_token = false;
  std::size_t registers = 0;
  Pool pool = Pool::mean;
  bool pools_prefix = true;
  FinalNorm final_norm = FinalNorm::before_pool;
  Scores scores = Scores::softmax;
  std::optional<Patches> patches;
  std::optional<Backbone> backbone;

  // The learnt tokens, which come before the grid's.
  [[nodiscard]] std::size_t prefix_tokens() const { return (has_class_token ? 1 : 0) + registers; }
};

// An image is resized, and the network's input is cut from its centre.
struct Preprocessing {
  Size input;
  Size resized;                  // the box that the image is fitted to,
  std::size_t shorter_side = 0;  // unless this is given
  Fit fit = Fit::stretch;
  bool odd_margin_rounds_down = false;        // as in transformers; torchvision rounds it to even
  std::array<std::uint8_t, kColours> fill{};  // where the image does not reach
  runtime::Filter filter;
  std::array<float, kColours> mean;
  std::array<float, kColours> deviation;

  // For a square input, which is the same share of the resized image.
  [[nodiscard]] Preprocessing at_size(std::size_t side) const;

  // A photo that is decoded reduced keeps sides this long, so that the filter still does the rest.
  // Below 256, the decoder's rounding of the size would move the picture too far.
  [[nodiscard]] std::size_t least_decoded_side() const {
    return 2 * std::max({std::size_t{128}, shorter_side, resized.width, resized.height, input.width,
                         input.height});
  }
};

struct Config {
  Architecture architecture;
  Preprocessing preprocessing;
  std::vector<std::string> labels;
};

bool has_own_format(const Safetensors& file);

// From the metadata of a file in extattn's own format.
Config read_config(const Safetensors& file);

}  // namespace extattn::model
