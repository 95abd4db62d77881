#include "pipelines/model/config.h"

#include "pipelines/model/json.h"

namespace extattn::model {
namespace {

constexpr const char* kFormat = "extattn-classifier";
constexpr const char* kFormatVersion = "1";

constexpr std::size_t kMaxLayers = 1024;
constexpr std::size_t kMaxInputSide = 4096;
constexpr std::size_t kMaxLabels = 500'000;

std::size_t width_of(const Field& field) { return field.integer(1, runtime::kMaxWidth); }

StemLayerConfig parse_stem_layer(const Field& layer) {
  layer.allow_only({"channels", "kernel", "stride", "padding", "activation"});
  const std::size_t kernel = layer["kernel"].integer(1, kMaxInputSide);
  return {
      width_of(layer["channels"]), kernel, layer["stride"].integer(1, kMaxInputSide),
      layer["padding"].integer(0, kernel - 1),
      layer["activation"].one_of<Activation>(
          {{"none", Activation::none}, {"relu", Activation::relu}, {"gelu", Activation::gelu}})};
}

BlockConfig parse_block(const Field& block) {
  if (block["attention"].text() != "hybrid") block["attention"].refuse("hybrid");
  block.allow_only({"attention", "slots", "sa_heads", "mlp_channels"});
  return {width_of(block["slots"]), width_of(block["sa_heads"]), width_of(block["mlp_channels"])};
}

Architecture parse_architecture(const Field& field) {
  field.allow_only({"stem", "blocks", "norm_eps"});
  Architecture architecture{.norm_eps = field["norm_eps"].positive_number()};
  const auto stem = field["stem"].elements(1, kMaxLayers);
  for (const Field& layer : stem) architecture.stem.push_back(parse_stem_layer(layer));
  // The last layer makes the tokens, and the position embedding is its residual.
  if (architecture.stem.back().activation != Activation::none) {
    stem.back()["activation"].refuse("none");
  }
  for (const Field& block : field["blocks"].elements(0, kMaxLayers)) {
    architecture.blocks.push_back(parse_block(block));
  }
  return architecture;
}

Preprocessing parse_preprocessing(const Field& field) {
  using runtime::Filter;
  field.allow_only({"width", "height", "filter", "mean", "std"});
  Preprocessing preprocessing{field["width"].integer(1, kMaxInputSide),
                              field["height"].integer(1, kMaxInputSide),
                              field["filter"].one_of<Filter>(
                                  {{"bilinear", Filter::bilinear}, {"bicubic", Filter::bicubic}})};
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

Config read_config(const Safetensors& file) {
  if (const std::string& format = file.metadata("format"); format != kFormat) {
    throw Error("not an extattn model: its format is \"" + format + "\"");
  }
  if (const std::string& version = file.metadata("format_version"); version != kFormatVersion) {
    throw Error("its format version is \"" + version + "\", but this extattn reads version " +
                kFormatVersion);
  }
  const auto section = [&](const std::string& key, auto parse) {
    const nlohmann::json value = parse_json(file.metadata(key), key);
    return parse(Field(value, key));
  };
  return {section("architecture", parse_architecture),
          section("preprocessing", parse_preprocessing), section("labels", parse_labels)};
}

}  // namespace extattn::model
