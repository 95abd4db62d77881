// ViTForImageClassification and ViTImageProcessor. A key that is absent has their default.
#include <algorithm>

#include "pipelines/model/json.h"
#include "pipelines/model/labels.h"
#include "pipelines/model/pretrained.h"

namespace extattn::model {
namespace {

constexpr Size kDefaultSize{224, 224};

[[noreturn]] void refuse_architecture(const std::string& name) {
  throw Error("the architecture \"" + name + "\" is not supported: only ViTForImageClassification",
              EXTATTN_UNSUPPORTED);
}

// Gives whether the model is a bare backbone.
bool check_architecture(const Field& config) {
  const auto classes = config.find("architectures");
  const std::string name =
      classes ? classes->elements(1, kMaxLayers).front().text() : "ViTForImageClassification";
  if (name != "ViTForImageClassification" && name != "ViTModel") refuse_architecture(name);
  if (const std::string type = config["model_type"].text(); type != "vit")
    refuse_architecture(type);
  return name == "ViTModel";
}

Vit read_vit(const Field& config) {
  Vit vit{.norm_eps = 1e-12F};
  if (const auto colours = config.find("num_channels")) vit.colours = read_colour_count(*colours);
  if (const auto patch = config.find("patch_size")) vit.patches.size = read_size(*patch);
  vit.channels = config.integer_or("hidden_size", vit.channels, 1, runtime::kMaxWidth);
  vit.blocks = config.integer_or("num_hidden_layers", vit.blocks, 0, kMaxLayers);
  vit.heads = config.integer_or("num_attention_heads", vit.heads, 1, runtime::kMaxWidth);
  vit.mlp_channels =
      config.integer_or("intermediate_size", vit.mlp_channels, 1, runtime::kMaxWidth);
  if (const auto eps = config.find("layer_norm_eps")) vit.norm_eps = eps->positive_number();
  if (const auto activation = config.find("hidden_act")) {
    vit.activation = activation->one_of<Activation>({{"gelu", Activation::gelu},
                                                     {"gelu_python", Activation::gelu},
                                                     {"relu", Activation::relu},
                                                     {"linear", Activation::none}});
  }
  vit.has_qkv_bias = config.flag_or("qkv_bias", true);
  require_off(config, "is_causal");
  if (const auto depth = config.find("head_dim");
      depth && depth->integer(0, SIZE_MAX) != vit.channels / vit.heads) {
    depth->refuse("hidden_size over num_attention_heads");
  }
  return vit;
}

// By the names of version 5's modules.
std::vector<std::string> locate(const std::string& name) {
  if (name.starts_with("norm.")) return {renamed(name, {{"norm", "vit.layernorm"}})};
  const std::string theirs =
      renamed(name, {{"stem.0", "vit.embeddings.patch_embeddings.projection"},
                     {"class_token", "vit.embeddings.cls_token"},
                     {"position", "vit.embeddings.position_embeddings"},
                     {"blocks", "vit.layers"},
                     {"attention_norm", "layernorm_before"},
                     {"mlp_norm", "layernorm_after"},
                     {"mlp_in", "mlp.fc1"},
                     {"mlp_out", "mlp.fc2"},
                     {"qkv_bias", "q_proj.bias"},
                     {"qkv", "q_proj.weight"},
                     {"out_bias", "o_proj.bias"},
                     {"attention.out", "attention.o_proj.weight"},
                     {"head", "classifier"}});
  if (!theirs.contains("q_proj")) return {theirs};
  return {theirs, renamed(theirs, {{"q_proj", "k_proj"}}), renamed(theirs, {{"q_proj", "v_proj"}})};
}

// The name that every version saves by default.
std::string in_encoder(const std::string& name) {
  return renamed(name, {{"layers", "encoder.layer"},
                        {"q_proj", "attention.query"},
                        {"k_proj", "attention.key"},
                        {"v_proj", "attention.value"},
                        {"o_proj", "output.dense"},
                        {"mlp.fc1", "intermediate.dense"},
                        {"mlp.fc2", "output.dense"}});
}

Layout find_layout(Safetensors& file) {
  const std::string prefix = file.has("embeddings.cls_token") ? "" : "vit.";
  file.drop(prefix + "pooler.dense.weight");
  file.drop(prefix + "pooler.dense.bias");
  const bool has_encoder = !file.has(prefix + "layers.0.layernorm_before.weight");
  return [=](const std::string& name) {
    std::vector<std::string> parts = locate(name);
    for (std::string& part : parts) {
      part = renamed(has_encoder ? in_encoder(part) : part, {{"vit.", prefix}});
    }
    return parts;
  };
}

// Null turns a step off, though it is on where its key is absent.
bool takes_step(const Field& processor, const std::string& key) {
  return processor.flag_or(key, !processor.holds_null(key));
}

Size read_processor_size(const Field& field) {
  if (!field.is_object()) return read_size(field);
  field.allow_only({"width", "height"});
  return {field["width"].integer(1, kMaxInputSide), field["height"].integer(1, kMaxInputSide)};
}

std::string size_text(Size size) {
  return std::to_string(size.width) + " x " + std::to_string(size.height);
}

// The field that gives the length of the shorter side, if the image is to keep its shape.
std::optional<Field> find_shorter_side(const Field& processor) {
  const auto size = processor.find("size");
  if (!size || size->is_list()) return std::nullopt;
  if (!size->is_object()) return takes_step(processor, "default_to_square") ? std::nullopt : size;
  if (size->find("shortest_edge")) size->allow_only({"shortest_edge"});
  return size->find("shortest_edge");
}

void read_geometry(const Field& processor, Preprocessing& steps) {
  if (!takes_step(processor, "do_resize")) processor["do_resize"].refuse("true");
  const bool crops = processor.flag_or("do_center_crop", false);
  if (const auto side = find_shorter_side(processor)) {
    if (!crops) processor["size"].refuse("a height and a width, unless do_center_crop is true");
    steps.shorter_side = side->integer(1, kMaxInputSide);
    steps.resized = {steps.shorter_side, steps.shorter_side};
  } else {
    const auto size = processor.find("size");
    steps.resized = size ? read_processor_size(*size) : kDefaultSize;
  }
  const Size result = crops ? read_processor_size(processor["crop_size"]) : steps.resized;
  if (const auto padded = processor.find("pad_size");
      padded && processor.flag_or("do_pad", false) && read_processor_size(*padded) != result) {
    padded->refuse("the size before padding, " + size_text(result));
  }
  if (result != steps.input) {
    throw Error("it makes images of " + size_text(result) + ", but the model takes " +
                size_text(steps.input));
  }
  // Its two backends pad differently.
  if (result.width > steps.resized.width || result.height > steps.resized.height) {
    processor["crop_size"].refuse("no larger than size");
  }
  steps.odd_margin_rounds_down = steps.shorter_side != 0 || steps.resized != result;
}

// By Pillow's numbers, of which 0 is the nearest pixel.
runtime::Filter read_filter(const Field& processor) {
  using enum runtime::Filter;
  constexpr std::array filters{lanczos, bilinear, bicubic, box, hamming};
  return filters[processor.integer_or("resample", 2, 1, filters.size()) - 1];
}

}  // namespace

// Names for another number of classes are left over from before the model was fine-tuned.
std::vector<std::string> read_transformers_labels(const Field& config, std::size_t count) {
  std::vector<std::string> labels = numbered_labels(count);
  if (const auto names = config.find("id2label"); names && names->size() == count) {
    for (std::string& label : labels) label = (*names)[label].text();
  }
  return labels;
}

Pretrained read_transformers(const Field& config) {
  const bool is_backbone = check_architecture(config);
  const auto names = config.find("id2label");
  if (names && names->size() > kMaxLabels)
    names->refuse("at most " + std::to_string(kMaxLabels) + " names");
  const std::size_t classes =
      config.integer_or("num_labels", names ? names->size() : 2, 0, kMaxLabels);
  const auto size = config.find("image_size");
  return {read_vit(config),
          {size ? read_size(*size) : kDefaultSize},
          read_transformers_labels(config, is_backbone ? 0 : classes),
          is_backbone ? "its architecture is \"ViTModel\"" : "it has no labels",
          find_layout};
}

void read_transformers_preprocessing(const Field& processor, Pretrained& model) {
  // Others have other defaults and steps.
  for (const auto* key : {"image_processor_type", "feature_extractor_type"}) {
    const auto type = processor.find(key);
    if (type && !type->text().starts_with("ViTImageProcessor") &&
        type->text() != "ViTFeatureExtractor") {
      type->refuse("ViTImageProcessor");
    }
  }
  Preprocessing& preprocessing = model.preprocessing;
  preprocessing = {preprocessing.input};
  read_geometry(processor, preprocessing);
  preprocessing.filter = read_filter(processor);
  const bool normalises = takes_step(processor, "do_normalize");
  preprocessing.mean.fill(normalises ? 0.5F : 0);
  preprocessing.deviation.fill(normalises ? 0.5F : 1);
  if (const auto mean = processor.find("image_mean"); mean && normalises) {
    preprocessing.mean = read_colours(*mean, model.vit.colours, &Field::number);
  }
  if (const auto deviation = processor.find("image_std"); deviation && normalises) {
    preprocessing.deviation = read_colours(*deviation, model.vit.colours, &Field::positive_number);
  }

  // Pixels are always divided by 255, so any other factor goes into the mean and the deviation.
  const auto factor = processor.find("rescale_factor");
  double excess = factor ? 255 * factor->real(1e-9, 1e9) : 1;
  if (!takes_step(processor, "do_rescale")) excess = 255;
  for (auto* colours : {&preprocessing.mean, &preprocessing.deviation}) {
    for (float& value : *colours) value /= static_cast<float>(excess);
  }
}

}  // namespace extattn::model
