#include "pipelines/importers/backbones.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <string_view>
#include <vector>

#include "pipelines/importers/cnn.h"
#include "pipelines/importers/pretrained.h"

namespace extattn::model {
namespace {

using Keys = std::vector<std::string_view>;

// What the library must be told in order to build the network again.
Keys shaping_keys(Library library, Family family) {
  if (library == Library::transformers) {
    return {"embedding_size",
            "hidden_sizes",
            "depths",
            "layer_type",
            "downsample_in_first_stage",
            "downsample_in_bottleneck"};
  }
  if (family != Family::resnet) return {};
  return {"layers", "channels", "cardinality", "base_width", "stem_width", "stem_type", "avg_down"};
}

void check_timm_arguments(const Field& given, Keys allowed) {
  constexpr std::array others{"num_classes",    "in_chans",        "global_pool",   "drop_rate",
                              "drop_path_rate", "drop_block_rate", "zero_init_last"};
  std::ranges::copy(others, std::back_inserter(allowed));
  std::ranges::copy(kTimmLoadingKeys, std::back_inserter(allowed));
  given.allow_only(allowed);
  static_cast<void>(given.integer_or("in_chans", kColours, kColours, kColours));
}

void read_transformers_arguments(const Field& config, Backbone& backbone) {
  static_cast<void>(config.integer_or("num_channels", kColours, kColours, kColours));
  if (const auto activation = config.find("hidden_act"); activation && activation->text() != "relu")
    activation->refuse("relu");
  backbone.strides_in_first_stage = config.flag_or("downsample_in_first_stage", false);
  backbone.strides_in_first_layer = config.flag_or("downsample_in_bottleneck", false);
}

}  // namespace

std::optional<Family> family_in_timm(const std::string& name) {
  // The other letters stand for norms, pools and attention that are not here.
  const auto is = [&](std::string_view start, std::string_view letters) {
    return name.starts_with(start) && name.size() > start.size() &&
           name.find_first_not_of(letters, start.size()) == std::string::npos;
  };
  constexpr std::string_view sizes = "0123456789_xcdst";
  if ((is("resnet", sizes) || is("wide_resnet", sizes) || is("resnext", sizes)) &&
      !name.ends_with("ts")) {
    return Family::resnet;
  }
  if (is("mobilenetv3_large_", sizes) || is("mobilenetv3_small_", sizes)) return Family::mobilenet;
  if (is("mobilevit_", "xs")) return Family::mobilevit;
  return std::nullopt;
}

Backbone read_backbone(Library library, const std::string& name,
                       const std::optional<Field>& arguments) {
  std::optional<Family> family = family_in_timm(name);
  if (library == Library::transformers)
    family = name == "resnet" ? std::optional(Family::resnet) : std::nullopt;
  if (!family) throw Error("the backbone \"" + name + "\" is not supported", EXTATTN_UNSUPPORTED);
  Backbone backbone{library, name, *family};
  if (!arguments) return backbone;
  const Keys keys = shaping_keys(library, *family);
  if (library == Library::timm) {
    check_timm_arguments(*arguments, keys);
  } else {
    read_transformers_arguments(*arguments, backbone);
  }
  for (const std::string_view key : keys) {
    if (const auto value = arguments->find(std::string(key)))
      backbone.arguments.emplace(key, value->as_json());
  }
  return backbone;
}

Backbone read_backbone(const Field& entry) {
  entry.allow_only({"library", "name", "arguments", "replaced"});
  const auto arguments = entry.find("arguments");
  Backbone backbone = read_backbone(entry["library"].named_in<Library>(kLibraryNames),
                                    entry["name"].text(), arguments);
  if (arguments) arguments->allow_only(shaping_keys(backbone.library, backbone.family));
  return backbone;
}

Naming find_backbone_names(const Backbone& backbone, const Safetensors& file) {
  std::string head = backbone.family == Family::resnet ? "fc" : "classifier";
  if (backbone.family == Family::mobilevit) head = "head.fc";
  std::string prefix = backbone.library == Library::timm ? "timm_model." : "resnet.";
  if (!file.has_any_under(prefix)) prefix.clear();
  head = backbone.library == Library::timm ? prefix + head : "classifier.1";
  return [=](const std::string& name) {
    return name.starts_with(kBackbonePrefix) ? renamed(name, {{kBackbonePrefix, prefix}})
                                             : renamed(name, {{"head", head}});
  };
}

}  // namespace extattn::model
