// The JSON is joined as text, since nlohmann's containers end the process if memory runs out.
#include "pipelines/model/metadata.h"

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <utility>

namespace extattn::model {
namespace {

using std::string;

template <typename Scalar>
string text(const Scalar& value) {
  return nlohmann::json(value).dump();
}

template <typename Enum>
string name(Enum choice, std::span<const char* const> names) {
  return text(names[static_cast<std::size_t>(choice)]);
}

// A member whose value is empty is left out.
template <typename Members = std::initializer_list<std::pair<const char*, string>>>
string object(const Members& members) {
  string joined;
  for (const auto& [key, value] : members) {
    if (!value.empty()) joined += (joined.empty() ? "" : ",") + text(key) + ":" + value;
  }
  return "{" + joined + "}";
}

template <typename Items, typename Write>
string list(const Items& items, const Write& write) {
  string joined;
  for (const auto& item : items) joined.append(joined.empty() ? "" : ",").append(write(item));
  return "[" + joined + "]";
}

template <typename Items>
string list(const Items& items) {
  return list(items, text<typename Items::value_type>);
}

string stem_layer_text(const StemLayerConfig& layer) {
  return object({{"channels", text(layer.channels)},
                 {"kernel", text(layer.kernel)},
                 {"stride", text(layer.stride)},
                 {"padding", text(layer.padding)},
                 {"activation", name(layer.activation, kActivationNames)}});
}

string block_text(const BlockConfig& block) {
  return object({{"attention", text("self")},
                 {"sa_heads", block.self ? text(block.self->heads) : ""},
                 {"mlp_channels", text(block.mlp_channels)},
                 {"input_norm", text(block.has_input_norm)},
                 {"activation", name(block.activation, kActivationNames)}});
}

string patches_text(const Patches& patches) {
  return object({{"width", text(patches.size.width)},
                 {"height", text(patches.size.height)},
                 {"pad", text(patches.pads)}});
}

string architecture_text(const Architecture& architecture) {
  if (const auto& backbone = architecture.backbone) {
    return object({{"backbone", object({{"library", name(backbone->library, kLibraryNames)},
                                        {"name", text(backbone->name)},
                                        {"arguments", object(backbone->arguments)}})},
                   {"blocks", "[]"},
                   {"norm_eps", text(architecture.norm_eps)},
                   {"scores", name(architecture.scores, kScoresNames)}});
  }
  return object({{"patches", architecture.patches ? patches_text(*architecture.patches) : ""},
                 {"stem", list(architecture.stem, stem_layer_text)},
                 {"blocks", list(architecture.blocks, block_text)},
                 {"norm_eps", text(architecture.norm_eps)},
                 {"class_token", text(architecture.has_class_token)},
                 {"registers", text(architecture.registers)},
                 {"pool", name(architecture.pool, kPoolNames)},
                 {"pools_prefix", text(architecture.pools_prefix)},
                 {"final_norm", name(architecture.final_norm, kFinalNormNames)},
                 {"scores", name(architecture.scores, kScoresNames)}});
}

string preprocessing_text(const Preprocessing& steps) {
  const bool by_side = steps.shorter_side != 0;
  const bool by_box = !by_side && (steps.resized != steps.input || steps.fit != Fit::stretch);
  const bool pads = steps.fit == Fit::contain || steps.resized.width < steps.input.width ||
                    steps.resized.height < steps.input.height;
  return object({{"width", text(steps.input.width)},
                 {"height", text(steps.input.height)},
                 {"filter", name(steps.filter, kFilterNames)},
                 {"mean", list(steps.mean)},
                 {"std", list(steps.deviation)},
                 {"shorter_side", by_side ? text(steps.shorter_side) : ""},
                 {"resized_width", by_box ? text(steps.resized.width) : ""},
                 {"resized_height", by_box ? text(steps.resized.height) : ""},
                 {"fit", by_box ? name(steps.fit, kFitNames) : ""},
                 {"odd_margin_down", text(steps.odd_margin_rounds_down)},
                 {"fill", pads ? list(steps.fill) : ""}});
}

}  // namespace

Metadata metadata_of_pretrained(const Config& config) {
  return {{"format", kFormat},
          {"format_version", kFormatVersion},
          {"architecture", architecture_text(config.architecture)},
          {"preprocessing", preprocessing_text(config.preprocessing)},
          {"labels", list(config.labels)}};
}

}  // namespace extattn::model
