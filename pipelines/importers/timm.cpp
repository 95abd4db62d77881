// A model that timm saved. Its configuration gives a name, and arguments that overrule the name.
#include <algorithm>
#include <cctype>
#include <iterator>

#include "pipelines/importers/backbones.h"
#include "pipelines/importers/pretrained.h"
#include "pipelines/importers/timm_folder.h"
#include "pipelines/importers/timm_names.h"
#include "pipelines/model/json.h"

namespace extattn::model {
namespace {

using std::size_t;

// timm's own classes of layer are named in any case.
std::string layer_name(const Field& field) {
  std::string name = field.text();
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

void refuse_other_layers(const Field& given) {
  std::vector<std::string_view> keys{
      "img_size", "patch_size", "in_chans", "num_classes", "global_pool", "embed_dim", "depth",
      "num_heads", "mlp_ratio", "qkv_bias", "proj_bias", "init_values", "class_token", "pos_embed",
      "no_embed_class", "reg_tokens", "pre_norm", "final_norm", "fc_norm", "pool_include_prefix",
      "dynamic_img_size", "dynamic_img_pad", "norm_layer", "act_layer",
      // These are refused below, unless they have their defaults.
      "qk_norm", "scale_attn_norm", "scale_mlp_norm", "use_naflex", "features_only", "pruned",
      "attn_layer", "embed_norm_layer",
      // These bear only on training.
      "drop_rate", "pos_drop_rate", "patch_drop_rate", "proj_drop_rate", "attn_drop_rate",
      "drop_path_rate", "weight_init", "fix_init"};
  std::ranges::copy(kTimmLoadingKeys, std::back_inserter(keys));
  given.allow_only(keys);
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

class VitFolder {
 public:
  explicit VitFolder(const TimmFolder& folder)
      : folder_(folder), arguments_(arguments_named(folder.name)) {
    if (!folder.arguments) return;
    const Field& given = *folder.arguments;
    refuse_other_layers(given);
    read_sizes(given, arguments_);
    read_layers(given, arguments_);
    if (!folder.is_wrapped) read_nulls(given, arguments_);
  }

  [[nodiscard]] Pretrained read(size_t size) const {
    Pretrained model{.vit = arguments_.vit, .labels = folder_.labels()};
    Vit& vit = model.vit;
    vit.mlp_channels =
        static_cast<size_t>(static_cast<double>(vit.channels) * arguments_.mlp_ratio);
    if (vit.mlp_channels == 0) vit.mlp_channels = vit.channels;
    vit.activation = activation();
    read_input(size, model);

    // Older versions recorded a pooling only at the top, where timm itself never looks. It is meant
    // beyond doubt where the weights have the norm that goes with it.
    const auto noted =
        folder_.argument("global_pool") ? std::nullopt : folder_.config.find("global_pool");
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
                         timm_name_in_block(renamed(name, {{"stem.0", "patch_embed.proj"},
                                                           {"class_token", "cls_token"},
                                                           {"registers", "reg_token"},
                                                           {"position", "pos_embed"},
                                                           {"blocks.0.input_norm", "norm_pre"}}))};
    };
  }

  // The value came from the arguments, or else from the name.
  [[noreturn]] void refuse(const std::string& key, const std::string& value,
                           const std::string& expected) const {
    if (const auto field = folder_.argument(key)) field->refuse(expected);
    refuse_timm_name(folder_.name,
                     "its " + key + " must be " + expected + ", not \"" + value + "\"");
  }

  [[nodiscard]] Activation activation() const {
    const std::string& name = arguments_.act_layer;
    if (name == "gelu" || name.empty()) return Activation::gelu;
    if (name == "relu") return Activation::relu;
    if (name == "silu" || name == "swish") return Activation::silu;
    if (name == "identity") return Activation::none;
    refuse("act_layer", name, "one of gelu, relu, silu, identity");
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
  void read_input(size_t side, Pretrained& model) const {
    Vit& vit = model.vit;
    const Size recommended = folder_.recommended_size();
    if (const auto colours = folder_.argument("in_chans")) {
      vit.colours = read_colour_count(*colours);
    } else if (const auto size = folder_.data.find("input_size")) {
      vit.colours = read_colour_count(size->elements(3, 3)[0]);
    }

    const auto built = folder_.argument("img_size");
    const bool is_dynamic = arguments_.dynamic_img_size &&
                            (folder_.is_wrapped || folder_.argument("dynamic_img_size") ||
                             !folder_.data.flag_or("fixed_input_size", false));
    const Size input = built && !is_dynamic ? read_size(*built) : recommended;
    if (arguments_.dynamic_img_size) {
      const Size unstated = is_dynamic ? kTimmDefaultSize : recommended;
      const Size size = built ? read_size(*built) : unstated;
      vit.learnt_grid =
          folder_.is_wrapped && !built ? Size{} : Patches{vit.patches.size}.grid(size);
      if (built && vit.learnt_grid->width * vit.learnt_grid->height == 0)
        built->refuse("at least patch_size");
    }
    if (side != 0 && !vit.learnt_grid) vit.learnt_grid = vit.patches.grid(input);
    model.preprocessing = folder_.preprocessing(side != 0 ? Size{side, side} : input, vit.colours);
  }

  TimmFolder folder_;
  TimmArguments arguments_;
};

Pretrained read_cnn(const TimmFolder& folder, size_t size) {
  Pretrained model{.labels = folder.labels(),
                   .backbone = read_backbone(Library::timm, folder.name, folder.arguments),
                   .has_fixed_size = false};
  for (const auto& pool : {folder.argument("global_pool"), folder.config.find("global_pool")}) {
    if (pool && pool->text() != "avg" && !(pool->text().empty() && model.labels.empty()))
      pool->refuse("avg");
  }
  model.preprocessing =
      folder.preprocessing(size != 0 ? Size{size, size} : folder.recommended_size(), kColours);
  return model;
}

}  // namespace

std::string timm_name_in_block(const std::string& part) {
  return renamed(part, {{"attention_norm", "norm1"},
                        {"mlp_norm", "norm2"},
                        {"attention_scale", "ls1.gamma"},
                        {"mlp_scale", "ls2.gamma"},
                        {"mlp_in", "mlp.fc1"},
                        {"mlp_out", "mlp.fc2"},
                        {"attention.qkv_bias", "attn.qkv.bias"},
                        {"attention.qkv", "attn.qkv.weight"},
                        {"attention.out_bias", "attn.proj.bias"},
                        {"attention.out", "attn.proj.weight"}});
}

Pretrained read_timm(const Field& config, size_t size) {
  const TimmFolder folder(config);
  Pretrained model =
      family_in_timm(folder.name) ? read_cnn(folder, size) : VitFolder(folder).read(size);
  model.why_headless = "num_classes is 0";
  model.timm_name = folder.name;
  return model;
}

}  // namespace extattn::model
