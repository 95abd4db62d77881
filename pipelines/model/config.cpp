#include "pipelines/model/config.h"

#include <algorithm>

#include "pipelines/importers/backbones.h"
#include "pipelines/model/json.h"
#include "runtime/common/form.h"

namespace extattn::model {
namespace {

std::size_t width_of(const Field& field) { return field.integer(1, runtime::kMaxWidth); }

StemLayerConfig parse_stem_layer(const Field& layer) {
  layer.allow_only({"channels", "kernel", "stride", "padding", "activation"});
  const std::size_t kernel = layer["kernel"].integer(1, kMaxInputSide);
  return {width_of(layer["channels"]), kernel, layer["stride"].integer(1, kMaxInputSide),
          layer["padding"].integer(0, kernel - 1),
          layer["activation"].named_in<Activation>(kActivationNames)};
}

ExternalConfig parse_external(const Field& block) {
  ExternalConfig config{
      .slots = width_of(block["slots"]),
      .heads = block.integer_or("heads", 1, 1, runtime::kMaxWidth),
      .inner_channels = block.integer_or("inner_channels", 0, 1, runtime::kMaxWidth)};
  if (const auto norm = block.find("norm")) config.norm = norm->named_in<extattn_norm>(kNormNames);
  if (const auto mode = block.find("head_mode"))
    config.head_mode = mode->named_in<extattn_head_mode>(runtime::kHeadModeNames);
  if (const auto eps = block.find("eps")) config.eps = eps->real(0, 1e30);
  return config;
}

SelfConfig parse_self(const Field& block) {
  SelfConfig config{width_of(block["sa_heads"])};
  if (const auto window = block.find("window"))
    config.window = window->integer(0, runtime::kMaxTokens);
  return config;
}

BlockConfig parse_block(const Field& block, bool has_prefix) {
  enum class Kind : std::uint8_t { self, external, hybrid };
  const auto kind = block["attention"].one_of<Kind>(
      {{"self", Kind::self}, {"external", Kind::external}, {"hybrid", Kind::hybrid}});
  BlockConfig config{.mlp_channels = width_of(block["mlp_channels"]),
                     .has_input_norm = block.flag_or("input_norm", false),
                     .activation = block.named_or("activation", Activation::gelu, kActivationNames),
                     .mlp_kernel = block.integer_or("mlp_kernel", 0, 3, kMaxInputSide)};
  if (config.mlp_kernel != 0 && config.mlp_kernel % 2 == 0) block["mlp_kernel"].refuse("odd");
  std::vector<std::string_view> keys{"attention", "mlp_channels", "input_norm", "activation",
                                     "mlp_kernel"};
  if (kind != Kind::self) {
    config.external = parse_external(block);
    keys.insert(keys.end(), {"slots", "norm", "heads", "head_mode", "eps",
                             kind == Kind::hybrid ? "over" : "inner_channels"});
  }
  if (kind != Kind::external) {
    config.self = parse_self(block);
    keys.insert(keys.end(), {"sa_heads", "window"});
  }
  block.allow_only(keys);
  if (const auto over = block.find("over")) {
    config.over = over->one_of<extattn_low_pass>({{"tokens", EXTATTN_OVER_TOKENS},
                                                  {"channels", EXTATTN_OVER_CHANNELS},
                                                  {"grid", EXTATTN_OVER_GRID}});
    if (config.over == EXTATTN_OVER_GRID && has_prefix) {
      over->refuse("tokens or channels where there is a class token or a register");
    }
  }
  return config;
}

Size parse_size(const Field& field) {
  return {field["width"].integer(1, kMaxInputSide), field["height"].integer(1, kMaxInputSide)};
}

std::vector<BlockConfig> parse_blocks(const Field& field, std::size_t least, bool has_prefix) {
  std::vector<BlockConfig> blocks;
  for (const Field& block : field.elements(least, kMaxLayers))
    blocks.push_back(parse_block(block, has_prefix));
  return blocks;
}

Architecture parse_with_backbone(const Field& field) {
  field.allow_only({"backbone", "blocks", "norm_eps", "scores"});
  Backbone backbone = read_backbone(field["backbone"]);
  if (const auto replaced = field["backbone"].find("replaced")) {
    for (const std::string& name : replaced->keys())
      backbone.replaced[name] = parse_blocks((*replaced)[name], 1, false);
  }
  return {.blocks = parse_blocks(field["blocks"], 0, false),
          .norm_eps = field["norm_eps"].positive_number(),
          .scores = field.named_or("scores", Scores::softmax, kScoresNames),
          .backbone = std::move(backbone)};
}

Architecture parse_architecture(const Field& field) {
  if (field.find("backbone")) return parse_with_backbone(field);
  field.allow_only({"stem", "blocks", "norm_eps", "class_token", "registers", "pool",
                    "pools_prefix", "final_norm", "scores", "patches"});
  Architecture architecture{
      .norm_eps = field["norm_eps"].positive_number(),
      .has_class_token = field.flag_or("class_token", false),
      .registers = field.integer_or("registers", 0, 0, kMaxRegisters),
      .pool = field.named_or("pool", Pool::mean, kPoolNames),
      .pools_prefix = field.flag_or("pools_prefix", true),
      .final_norm = field.named_or("final_norm", FinalNorm::before_pool, kFinalNormNames),
      .scores = field.named_or("scores", Scores::softmax, kScoresNames)};
  if ((architecture.pool == Pool::class_token || architecture.pool == Pool::class_and_mean) &&
      !architecture.has_class_token) {
    field["pool"].refuse("mean where there is no class token");
  }
  if (architecture.pool == Pool::class_and_mean && architecture.final_norm == FinalNorm::after_pool)
    field["final_norm"].refuse("before_pool or none where the pool is class_and_mean");
  if (const auto patches = field.find("patches")) {
    patches->allow_only({"width", "height", "pad"});
    architecture.patches = {parse_size(*patches), patches->flag_or("pad", false)};
  }
  const auto stem = field["stem"].elements(1, kMaxLayers);
  for (const Field& layer : stem) architecture.stem.push_back(parse_stem_layer(layer));
  // The last layer makes the tokens, and the position embedding is its residual.
  if (architecture.stem.back().activation != Activation::none) {
    stem.back()["activation"].refuse("none");
  }
  architecture.blocks = parse_blocks(field["blocks"], 0, architecture.prefix_tokens() > 0);
  return architecture;
}

Preprocessing parse_preprocessing(const Field& field) {
  field.allow_only({"width", "height", "filter", "mean", "std", "shorter_side", "resized_width",
                    "resized_height", "fit", "odd_margin_down", "fill"});
  const Size size = parse_size(field);
  const auto fill = field.find("fill");
  const auto side = [&](const char* key, std::size_t otherwise, std::size_t covering) {
    return field.integer_or(key, otherwise, fill ? 1 : covering, kMaxInputSide);
  };
  Preprocessing preprocessing{
      .input = size,
      .resized = {side("resized_width", size.width, size.width),
                  side("resized_height", size.height, size.height)},
      .shorter_side = side("shorter_side", 0, std::max(size.width, size.height)),
      .fit = field.named_or("fit", Fit::stretch, kFitNames),
      .odd_margin_rounds_down = field.flag_or("odd_margin_down", false),
      .filter = field["filter"].named_in<runtime::Filter>(kFilterNames)};
  for (const char* key : {"resized_width", "resized_height", "fit"}) {
    if (field.find("shorter_side") && field.find(key))
      field[key].refuse("absent beside shorter_side");
  }
  if (preprocessing.fit == Fit::contain && !fill) {
    field["fit"].refuse("stretch or cover where there is no fill");
  }
  if (fill) {
    std::ranges::transform(fill->elements(kColours, kColours), preprocessing.fill.begin(),
                           [](const Field& colour) { return colour.integer(0, UINT8_MAX); });
  }
  const auto mean = field["mean"].elements(kColours, kColours);
  const auto deviation = field["std"].elements(kColours, kColours);
  for (std::size_t colour = 0; colour < kColours; ++colour) {
    preprocessing.mean[colour] = mean[colour].number();
    preprocessing.deviation[colour] = deviation[colour].positive_number();
  }
  return preprocessing;
}

std::vector<std::string> parse_labels(const Field& field) {
  std::vector<std::string> labels;
  for (const Field& label : field.elements(1, kMaxLabels)) labels.push_back(label.text());
  return labels;
}

}  // namespace

Size Patches::grid(Size image) const {
  const auto count = [&](std::size_t side, std::size_t patch) {
    return (side + (pads ? patch - 1 : 0)) / patch;
  };
  return {count(image.width, size.width), count(image.height, size.height)};
}

Preprocessing Preprocessing::at_size(std::size_t side) const {
  Preprocessing steps = *this;
  steps.input = {side, side};
  steps.resized = {std::max<std::size_t>(resized.width * side / input.width, 1),
                   std::max<std::size_t>(resized.height * side / input.height, 1)};
  if (shorter_side != 0) {
    steps.shorter_side =
        std::max<std::size_t>(shorter_side * side / std::max(input.width, input.height), 1);
  }
  return steps;
}

bool has_own_format(const Safetensors& file) {
  return file.has_metadata("format") && file.metadata("format") == kFormat;
}

Config read_config(const Safetensors& file) {
  if (const std::string& format = file.metadata("format"); format != kFormat) {
    throw Error("not an extattn model: its format is \"" + format + "\"");
  }
  if (const std::string& version = file.metadata("format_version");
      version != "1" && version != "2" && version != "3" && version != kFormatVersion) {
    throw Error("its format version is \"" + version + "\", but this extattn reads versions 1 to " +
                    kFormatVersion,
                EXTATTN_UNSUPPORTED);
  }
  const auto section = [&](const std::string& key, auto parse) {
    const Document document(file.metadata(key), key);
    return parse(Field(document.root(), key));
  };
  return {section("architecture", parse_architecture),
          section("preprocessing", parse_preprocessing), section("labels", parse_labels)};
}

}  // namespace extattn::model
