// timm's VisionTransformer. Its configuration gives a name, and arguments that overrule the name.
#include <algorithm>
#include <cctype>
#include <cmath>

#include "pipelines/model/json.h"
#include "pipelines/model/labels.h"
#include "pipelines/model/pretrained.h"
#include "pipelines/model/timm_names.h"

namespace extattn::model {
namespace {

using std::size_t;

constexpr Size kDefaultSize{224, 224};

// timm's own classes of layer are named in any case.
std::string layer_name(const Field& field) {
  std::string name = field.text();
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

void refuse_other_layers(const Field& given) {
  given.allow_only(
      {"img_size", "patch_size", "in_chans", "num_classes", "global_pool", "embed_dim", "depth",
       "num_heads", "mlp_ratio", "qkv_bias", "proj_bias", "init_values", "class_token", "pos_embed",
       "no_embed_class", "reg_tokens", "pre_norm", "final_norm", "fc_norm", "pool_include_prefix",
       "dynamic_img_size", "dynamic_img_pad", "norm_layer", "act_layer",
       // These are refused below, unless they have their defaults.
       "qk_norm", "scale_attn_norm", "scale_mlp_norm", "use_naflex", "features_only", "pruned",
       "attn_layer", "embed_norm_layer",
       // These bear only on training, or on how timm builds and loads the model.
       "drop_rate", "pos_drop_rate", "patch_drop_rate", "proj_drop_rate", "attn_drop_rate",
       "drop_path_rate", "weight_init", "fix_init", "device", "dtype", "out_indices",
       "pretrained_strict", "pretrained", "cache_dir", "scriptable", "exportable", "no_jit"});
  for (const char* key :
       {"qk_norm", "scale_attn_norm", "scale_mlp_norm", "use_naflex", "features_only", "pruned"}) {
    require_off(given, key);
  }
  if (const auto layer = given.find("attn_layer");
      layer && !layer->text().empty() && layer->text() != "attn") {
    layer->refuse("attn");
  }
  if (const auto layer = given.find("embed_norm_layer"); layer && !layer->text().empty()) {
    layer->refuse("null");
  }
}

void read_sizes(const Field& given, TimmArguments& arguments) {
  Vit& vit = arguments.vit;
  if (const auto patch = given.find("patch_size")) vit.patches.size = read_size(*patch);
  vit.channels = given.integer_or("embed_dim", vit.channels, 1, runtime::kMaxWidth);
  vit.blocks = given.integer_or("depth", vit.blocks, 0, kMaxLayers);
  vit.heads = given.integer_or("num_heads", vit.heads, 1, runtime::kMaxWidth);
  vit.registers = given.integer_or("reg_tokens", vit.registers, 0, kMaxRegisters);
  if (const auto ratio = given.find("mlp_ratio")) arguments.mlp_ratio = ratio->real(0, 1024);
}

void read_layers(const Field& given, TimmArguments& arguments) {
  Vit& vit = arguments.vit;
  vit.patches.pads = given.flag_or("dynamic_img_pad", false);
  vit.has_class_token = given.flag_or("class_token", vit.has_class_token);
  vit.prefix_has_positions = !given.flag_or("no_embed_class", !vit.prefix_has_positions);
  vit.has_pre_norm = given.flag_or("pre_norm", vit.has_pre_norm);
  vit.has_qkv_bias = given.flag_or("qkv_bias", vit.has_qkv_bias);
  vit.has_projection_biases = given.flag_or("proj_bias", true);
  vit.pools_prefix = given.flag_or("pool_include_prefix", false);
  arguments.final_norm = given.flag_or("final_norm", arguments.final_norm);
  arguments.dynamic_img_size = given.flag_or("dynamic_img_size", arguments.dynamic_img_size);
  if (given.find("fc_norm")) arguments.fc_norm = given.flag_or("fc_norm", false);
  if (const auto start = given.find("init_values"))
    vit.has_layer_scale = start->real(-1e30, 1e30) != 0;
  if (const auto pool = given.find("global_pool")) arguments.global_pool = pool->text();
  if (const auto layer = given.find("act_layer")) arguments.act_layer = layer_name(*layer);
  if (const auto kind = given.find("pos_embed")) {
    vit.has_positions = kind->one_of<bool>({{"learn", true}, {"none", false}, {"", false}});
  }
  if (const auto layer = given.find("norm_layer")) {
    std::string name = layer_name(*layer);
    std::erase(name, '_');
    if (!name.empty() && name != "layernorm" && name != "layernormfp32") layer->refuse("layernorm");
    vit.norm_eps = Vit{}.norm_eps;
  }
}

// timm passes a null on, which undoes what the name implies. transformers leaves it out.
void read_nulls(const Field& given, TimmArguments& arguments) {
  if (given.holds_null("fc_norm")) arguments.fc_norm.reset();
  if (given.holds_null("init_values")) arguments.vit.has_layer_scale = false;
  if (given.holds_null("norm_layer")) arguments.vit.norm_eps = Vit{}.norm_eps;
  if (given.holds_null("act_layer")) arguments.act_layer = TimmArguments{}.act_layer;
}

class Folder {
 public:
  explicit Folder(const Field& config)
      : config_(config),
        data_(config.find("pretrained_cfg").value_or(config)),  // early versions had it at the top
        given_(config.find("model_args")),
        name_(config["architecture"].text()),
        is_wrapped_(is_timm_wrapper(config)),
        arguments_(arguments_named(name_)) {
    if (!given_) return;
    refuse_other_layers(*given_);
    read_sizes(*given_, arguments_);
    read_layers(*given_, arguments_);
    if (!is_wrapped_) read_nulls(*given_, arguments_);
  }

  [[nodiscard]] Pretrained read() const {
    Pretrained model{.vit = arguments_.vit, .labels = labels(), .why_headless = "num_classes is 0"};
    model.timm_name = name_;
    Vit& vit = model.vit;
    vit.mlp_channels =
        static_cast<size_t>(static_cast<double>(vit.channels) * arguments_.mlp_ratio);
    if (vit.mlp_channels == 0) vit.mlp_channels = vit.channels;
    vit.activation = activation();
    read_input(model);

    // Older versions recorded a pooling only at the top, where timm itself never looks. It is meant
    // beyond doubt where the weights have the norm that goes with it.
    const auto noted = argument("global_pool") ? std::nullopt : config_.find("global_pool");
    const bool is_doubtful = noted && noted->text() != arguments_.global_pool;
    if (is_doubtful && (arguments_.global_pool != "token" || arguments_.fc_norm)) {
      noted->refuse(arguments_.global_pool + ", unless model_args has it too");
    }
    read_pooling(is_doubtful ? noted->text() : arguments_.global_pool, model);
    model.find_layout = [has_fc_norm = vit.final_norm == FinalNorm::after_pool,
                         doubtful = is_doubtful ? noted->text() : ""](Safetensors& file) {
      return find_layout(file, has_fc_norm, doubtful);
    };
    return model;
  }

 private:
  static Layout find_layout(Safetensors& file, bool has_fc_norm, const std::string& doubtful_pool) {
    const std::string prefix = file.has("timm_model.patch_embed.proj.weight") ? "timm_model." : "";
    if (!doubtful_pool.empty() && !file.has(prefix + "fc_norm.weight")) {
      throw Error("timm ignores config.json's global_pool \"" + doubtful_pool +
                  "\" unless model_args has it too");
    }
    file.drop("pre_logits.fc.weight");
    file.drop("pre_logits.fc.bias");
    return [=](const std::string& name) {
      const char* const fc = has_fc_norm && name.starts_with("norm.") ? "fc_" : "";
      return std::vector{prefix + fc +
                         renamed(name, {{"stem.0", "patch_embed.proj"},
                                        {"class_token", "cls_token"},
                                        {"registers", "reg_token"},
                                        {"position", "pos_embed"},
                                        {"blocks.0.input_norm", "norm_pre"},
                                        {"attention_norm", "norm1"},
                                        {"mlp_norm", "norm2"},
                                        {"attention_scale", "ls1.gamma"},
                                        {"mlp_scale", "ls2.gamma"},
                                        {"mlp_in", "mlp.fc1"},
                                        {"mlp_out", "mlp.fc2"},
                                        {"attention.qkv_bias", "attn.qkv.bias"},
                                        {"attention.qkv", "attn.qkv.weight"},
                                        {"attention.out_bias", "attn.proj.bias"},
                                        {"attention.out", "attn.proj.weight"}})};
    };
  }

  [[nodiscard]] std::optional<Field> argument(const std::string& key) const {
    return given_ ? given_->find(key) : std::nullopt;
  }

  // The value came from the arguments, or else from the name.
  [[noreturn]] void refuse(const std::string& key, const std::string& value,
                           const std::string& expected) const {
    if (const auto field = argument(key)) field->refuse(expected);
    refuse_timm_name(name_, "its " + key + " must be " + expected + ", not \"" + value + "\"");
  }

  [[nodiscard]] Activation activation() const {
    const std::string& name = arguments_.act_layer;
    if (name == "gelu" || name.empty()) return Activation::gelu;
    if (name == "relu") return Activation::relu;
    if (name == "identity") return Activation::none;
    refuse("act_layer", name, "one of gelu, relu, identity");
  }

  void read_pooling(const std::string& pool, Pretrained& model) const {
    Vit& vit = model.vit;
    const bool is_open = pool.empty() && model.labels.empty();  // a backbone leaves it to its user
    if ((pool == "token" || is_open) && vit.has_class_token) {
      vit.pool = Pool::class_token;
    } else if (pool == "avg" || is_open) {
      vit.pool = Pool::mean;
    } else if (pool == "max" || pool == "avgmax") {
      vit.pool = pool == "max" ? Pool::max : Pool::mean_max;
    } else {
      refuse("global_pool", pool,
             std::string("one of ") + (vit.has_class_token ? "token, " : "") + "avg, max, avgmax");
    }
    const bool has_fc_norm = arguments_.fc_norm.value_or(pool != "token" && !is_open);
    vit.final_norm = has_fc_norm ? FinalNorm::after_pool : FinalNorm::before_pool;
    if (!arguments_.final_norm) vit.final_norm = FinalNorm::none;
  }

  // A model of dynamic size takes images of the recommended size, whatever it was built for.
  void read_input(Pretrained& model) const {
    Vit& vit = model.vit;
    Size recommended = kDefaultSize;
    const auto colours = argument("in_chans");
    if (const auto size = data_.find("input_size")) {
      const auto sides = size->elements(3, 3);
      if (!colours) vit.colours = read_colour_count(sides[0]);
      recommended = {sides[2].integer(1, kMaxInputSide), sides[1].integer(1, kMaxInputSide)};
    }
    if (colours) vit.colours = read_colour_count(*colours);

    const auto built = argument("img_size");
    const bool is_dynamic =
        arguments_.dynamic_img_size &&
        (is_wrapped_ || argument("dynamic_img_size") || !data_.flag_or("fixed_input_size", false));
    const Size input = built && !is_dynamic ? read_size(*built) : recommended;
    if (arguments_.dynamic_img_size) {
      const Size unstated = is_dynamic ? kDefaultSize : recommended;
      const Size size = built ? read_size(*built) : unstated;
      vit.learnt_grid = is_wrapped_ && !built ? Size{} : Patches{vit.patches.size}.grid(size);
      if (built && vit.learnt_grid->width * vit.learnt_grid->height == 0)
        built->refuse("at least patch_size");
    }
    model.preprocessing = preprocessing(input, vit.colours);
  }

  // As timm.data.create_transform does it for evaluation.
  [[nodiscard]] Preprocessing preprocessing(Size input, size_t colours) const {
    Preprocessing steps{
        .input = input,
        .filter = data_.named_or("interpolation", runtime::Filter::bicubic, kFilterNames),
        .mean = {0.485F, 0.456F, 0.406F},
        .deviation = {0.229F, 0.224F, 0.225F}};
    if (data_.find("mean") || colours == 1)
      steps.mean = read_colours(data_["mean"], colours, &Field::number);
    if (data_.find("std") || colours == 1)
      steps.deviation = read_colours(data_["std"], colours, &Field::positive_number);

    const auto given_share = data_.find("crop_pct");
    const double share = given_share ? given_share->real(0.1, 10) : 0.875;
    const auto enlarged = [&](size_t side) {
      const auto result = static_cast<size_t>(static_cast<double>(side) / share);
      if (result == 0 || result > kMaxInputSide) {
        throw Error("crop_pct must resize each side to between 1 and " +
                    std::to_string(kMaxInputSide) + " pixels");
      }
      return result;
    };
    steps.resized = {enlarged(input.width), enlarged(input.height)};
    const auto mode = data_.find("crop_mode");
    steps.fit =
        mode ? mode->one_of<Fit>(
                   {{"center", Fit::cover}, {"squash", Fit::stretch}, {"border", Fit::contain}})
             : Fit::cover;
    if (steps.fit == Fit::cover && steps.resized.width == steps.resized.height) {
      steps.shorter_side = steps.resized.width;
    }
    if (steps.fit == Fit::contain) steps.fill = mean_colour();
    return steps;
  }

  // From the numbers as they are written, since 255 times each is often a half.
  [[nodiscard]] std::array<std::uint8_t, kColours> mean_colour() const {
    std::array<std::uint8_t, kColours> colour{124, 116, 104};
    if (const auto mean = data_.find("mean")) {
      const auto given = mean->elements(1, kColours);
      for (size_t i = 0; i < kColours; ++i) {
        colour[i] =
            static_cast<std::uint8_t>(std::nearbyint(255 * given[i % given.size()].real(0, 1)));
      }
    }
    return colour;
  }

  [[nodiscard]] std::optional<Field> setting(const std::string& key) const {
    return config_.find(key) ? config_.find(key) : data_.find(key);
  }

  [[nodiscard]] size_t class_count() const {
    const auto built = is_wrapped_ ? config_.find("num_labels") : argument("num_classes");
    if (const auto count = config_.find("num_classes") || !built ? setting("num_classes") : built) {
      return count->integer(0, kMaxLabels);
    }
    const auto names = config_.find("id2label");
    return names ? std::min(names->size(), kMaxLabels) : 1000;
  }

  [[nodiscard]] std::vector<std::string> labels() const {
    const size_t count = class_count();
    if (const auto offset = data_.find("label_offset");
        offset && offset->integer(0, SIZE_MAX) > 0) {
      offset->refuse("0");
    }
    std::vector<std::string> labels = read_transformers_labels(config_, count);
    const auto names = setting("label_names") ? setting("label_names") : setting("labels");
    // timm stores no names for ImageNet's classes. The weights' tag says what they were trained on.
    const auto tag = data_.find("tag");
    if (!names && tag && tag->text().contains("in1k") &&
        labels == numbered_labels(kImageNetClasses)) {
      return imagenet_labels();
    }
    // transformers keeps the old names when it gives a model other classes, and ignores them.
    if (!names || count == 0 || (is_wrapped_ && names->size() != count)) return labels;
    const auto listed = names->is_list() ? names->elements(count, count) : std::vector<Field>{};
    const auto descriptions = is_wrapped_ ? std::nullopt : setting("label_descriptions");
    for (size_t i = 0; i < count; ++i) {
      if (const auto name = listed.empty() ? names->find(std::to_string(i)) : listed[i]) {
        labels[i] = name->text();
      }
      if (const auto description = descriptions ? descriptions->find(labels[i]) : std::nullopt) {
        labels[i] = description->text();
      }
    }
    return labels;
  }

  Field config_;
  Field data_;
  std::optional<Field> given_;
  std::string name_;
  bool is_wrapped_;
  TimmArguments arguments_;
};

}  // namespace

bool is_timm_wrapper(const Field& config) {
  const auto type = config.find("model_type");
  return type && type->text() == "timm_wrapper";
}

Pretrained read_timm(const Field& config) { return Folder(config).read(); }

}  // namespace extattn::model
