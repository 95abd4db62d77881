// The ViT, DINOv2 and ResNet that transformers saved. A key that is absent has its default.
#include <algorithm>

#include "pipelines/importers/backbones.h"
#include "pipelines/importers/pretrained.h"
#include "pipelines/model/json.h"
#include "pipelines/model/labels.h"

namespace extattn::model {
namespace {

constexpr Size kDefaultSize{224, 224};

// A model type, and how the names of its classes begin.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kTypes{
    {{"vit", "ViT"}, {"dinov2", "Dinov2"}, {"resnet", "ResNet"}}};

[[noreturn]] void refuse_architecture(const std::string& name) {
  throw Error(
      "the architecture \"" + name +
          "\" is not supported: only ViTForImageClassification, "
          "Dinov2ForImageClassification, ResNetForImageClassification and their bare models",
      EXTATTN_UNSUPPORTED);
}

// Gives the name of the model's class if it is a bare backbone, and otherwise nothing.
std::string check_architecture(const Field& config) {
  const auto classes = config.find("architectures");
  const std::string name = classes ? classes->elements(1, kMaxLayers).front().text() : "";
  const auto is_of = [&](std::string_view start) {
    return name == std::string(start) + "ForImageClassification" ||
           name == std::string(start) + "Model";
  };
  if (classes && std::ranges::none_of(kTypes, is_of, &decltype(kTypes)::value_type::second))
    refuse_architecture(name);
  const std::string type = config["model_type"].text();
  const auto* const known = std::ranges::find(kTypes, type, &decltype(kTypes)::value_type::first);
  if (known == kTypes.end() || (classes && !is_of(known->second))) refuse_architecture(type);
  return name.ends_with("Model") ? name : "";
}

Vit read_vit(const Field& config, Vit vit) {
  vit.resampling = Bicubic::plain;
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
                                                     {"silu", Activation::silu},
                                                     {"swish", Activation::silu},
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

// The names that every version saves by default.
std::string with_old_attention(const std::string& name) {
  return renamed(name, {{"q_proj", "attention.query"},
                        {"k_proj", "attention.key"},
                        {"v_proj", "attention.value"},
                        {"o_proj", "output.dense"}});
}

std::string in_encoder(const std::string& name) {
  return renamed(with_old_attention(name), {{"layers", "encoder.layer"},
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

Layout find_dinov2_layout(Safetensors& file) {
  const std::string prefix = file.has("embeddings.cls_token") ? "" : "dinov2.";
  file.drop(prefix + "embeddings.mask_token");
  const bool has_old_names = file.has(prefix + "encoder.layer.0.attention.output.dense.weight");
  return [=](const std::string& name) {
    std::vector<std::string> parts = locate(name);
    for (std::string& part : parts) {
      part = renamed(has_old_names ? with_old_attention(part) : part,
                     {{"vit.", prefix},
                      {"layers", "encoder.layer"},
                      {"layernorm_before", "norm1"},
                      {"layernorm_after", "norm2"},
                      {"attention_scale", "layer_scale1.lambda1"},
                      {"mlp_scale", "layer_scale2.lambda1"}});
    }
    return parts;
  };
}

// It resamples its positions for whatever size the processor gives.
void read_dinov2(const Field& config, Pretrained& model) {
  require_off(config, "use_swiglu_ffn");
  Vit& vit = model.vit;
  vit = read_vit(config, {.patches = {{14, 14}}, .has_layer_scale = true});
  const auto ratio = config.find("mlp_ratio");
  vit.mlp_channels = static_cast<std::size_t>(static_cast<double>(vit.channels) *
                                              (ratio ? ratio->real(0, 1024) : 4));
  if (!model.labels.empty()) vit.pool = Pool::class_and_mean;
  model.find_layout = find_dinov2_layout;
  model.processor = Processor::bit;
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
  const std::string bare = check_architecture(config);
  const auto names = config.find("id2label");
  if (names && names->size() > kMaxLabels)
    names->refuse("at most " + std::to_string(kMaxLabels) + " names");
  const std::size_t classes =
      config.integer_or("num_labels", names ? names->size() : 2, 0, kMaxLabels);
  Pretrained model{
      .labels = read_transformers_labels(config, bare.empty() ? classes : 0),
      .why_headless = bare.empty() ? "it has no labels" : "its architecture is \"" + bare + "\""};
  const std::string type = config["model_type"].text();
  model.has_fixed_size = type == "vit";
  if (type == "resnet") {
    model.backbone = read_backbone(Library::transformers, type, config);
    model.processor = Processor::convnext;
    return model;
  }
  if (type == "dinov2") {
    read_dinov2(config, model);
  } else {
    model.vit = read_vit(config, {.norm_eps = 1e-12F});
    model.find_layout = find_layout;
  }
  const auto size = config.find("image_size");
  model.preprocessing.input = size ? read_size(*size) : kDefaultSize;
  model.vit.learnt_grid = model.vit.patches.grid(model.preprocessing.input);
  if (size && model.vit.learnt_grid->area() == 0) size->refuse("at least patch_size");
  return model;
}

}  // namespace extattn::model
