// A name is a family, a size, and then words that each change something. The patterns are those
// of timm 1.0, and a test holds them to every name that it registers.
#include "pipelines/importers/timm_names.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "pipelines/error.h"

namespace extattn::model {
namespace {

using std::size_t;
using std::string_view;

struct NamedSize {
  string_view name;
  size_t channels;
  size_t blocks;
  size_t heads;
  double mlp_ratio = 4;
};

constexpr auto kSizes = std::to_array<NamedSize>({
    {"tiny", 192, 12, 3},
    {"xsmall", 256, 10, 4},
    {"wee", 256, 14, 4, 5},
    {"little", 320, 14, 5, 5.6},
    {"small", 384, 12, 6},
    {"medium", 512, 12, 8},
    {"mediumd", 512, 20, 8},
    {"betwixt", 640, 12, 10},
    {"base", 768, 12, 12},
    {"so150m", 896, 18, 14, 2.572},
    {"so150m2", 832, 21, 13, 34.0 / 13},
    {"large", 1024, 24, 16},
    {"intern300m", 1024, 24, 16},
    {"so400m", 1152, 27, 16, 4304.0 / 1152},
    {"huge", 1280, 32, 16},
    {"giant", 1408, 40, 16, 48.0 / 11},
    {"giantopt", 1536, 40, 16},
    {"gigantic", 1664, 48, 16, 64.0 / 13},
    // Those of the family "test".
    {"vit", 64, 6, 2, 3},
    {"vit2", 64, 8, 2, 3},
});

// The last five only say which weights an old name had.
constexpr auto kKnownWords = std::to_array<string_view>(
    {"36x1", "clip", "dinov2", "gap", "miil", "plus", "quickgelu", "radio", "siglip", "tipsv2",
     "v3", "v4", "dino", "in21ft1k", "in21k", "laion2b", "sam"});

// Of a word such as "patch16", or else 0.
size_t number_after(string_view prefix, string_view word) {
  if (!word.starts_with(prefix)) return 0;
  const std::string digits(word.substr(prefix.size()));
  const char* const last = digits.data() + digits.size();
  size_t number = 0;
  return std::from_chars(digits.data(), last, number).ptr == last && number <= kMaxRegisters
             ? number
             : 0;
}

class Name {
 public:
  // A tag after a dot names the weights.
  explicit Name(string_view text) {
    constexpr size_t most_words = 12;
    text = text.substr(0, text.find('.'));
    for (size_t end = text.find('_'); end != string_view::npos && words_.size() < most_words;
         end = text.find('_')) {
      words_.push_back(text.substr(0, end));
      text.remove_prefix(end + 1);
    }
    words_.push_back(text);
  }

  [[nodiscard]] bool has(string_view word) const { return std::ranges::count(words_, word) > 0; }

  [[nodiscard]] bool has_any(std::initializer_list<string_view> words) const {
    return std::ranges::any_of(words, [&](string_view word) { return has(word); });
  }

  [[nodiscard]] size_t number(string_view prefix) const {
    size_t found = 0;
    for (const string_view word : words_) found = std::max(found, number_after(prefix, word));
    return found;
  }

  // Null unless every word is understood.
  [[nodiscard]] const NamedSize* size() const {
    const auto is_known = [](string_view word) {
      return std::ranges::count(kKnownWords, word) > 0 ||
             number_after("", word) + number_after("patch", word) + number_after("reg", word) > 0;
    };
    if (words_.size() < 2 || !std::all_of(words_.begin() + 2, words_.end(), is_known))
      return nullptr;
    const string_view family = words_[0];
    const bool is_plain = family == "vit" || family == "deit" || family == "deit3" ||
                          family == "flexivit" || (family == "eva" && has("large")) ||
                          (family == "test" && words_[1].starts_with("vit"));
    const auto* const found = std::ranges::find(kSizes, words_[1], &NamedSize::name);
    return is_plain && found != kSizes.end() ? found : nullptr;
  }

 private:
  std::vector<string_view> words_;
};

// Global average pooling. Each series that has it was trained with other settings.
void apply_gap(const Name& name, TimmArguments& arguments) {
  Vit& vit = arguments.vit;
  vit.has_class_token = false;
  arguments.global_pool = "avg";
  if (vit.registers == 0 || name.has("so150m")) arguments.fc_norm = false;
  if (vit.registers > 0) {
    vit.has_layer_scale = !name.has_any({"base", "so150m"});
    vit.prefix_has_positions = name.has_any({"so150m", "so150m2"});
    vit.has_qkv_bias = !name.has("so150m2");
  } else if (name.has_any({"medium", "betwixt"})) {
    vit.has_layer_scale = true;
    vit.has_qkv_bias = false;
  } else if (name.has("base") && !name.has("siglip")) {
    vit.heads = 16;
  }
}

void apply_siglip(const Name& name, TimmArguments& arguments) {
  arguments.vit.has_class_token = false;
  arguments.global_pool = "map";
  if (name.has("so400m")) arguments.mlp_ratio = 3.7362;
  if (name.has_any({"patch32", "giantopt"}) || (name.has("large") && name.has("512")) ||
      (name.has("so400m") && name.has("patch16"))) {
    arguments.act_layer = "gelu_tanh";
  }
}

void apply_radio(const Name& name, TimmArguments& arguments) {
  Vit& vit = arguments.vit;
  vit.registers = name.has("v4") ? 9 : 7;
  vit.prefix_has_positions = false;
  vit.has_layer_scale = name.has_any({"base", "large"});
  arguments.final_norm = false;
  if (name.has("giant")) {
    vit.channels = 1536;
    vit.heads = 24;
    arguments.mlp_ratio = 4;
  }
}

void apply_words(const Name& name, TimmArguments& arguments) {
  Vit& vit = arguments.vit;
  if (const size_t patch = name.number("patch")) vit.patches.size = {patch, patch};
  vit.registers = name.has("vit2") ? 1 : name.number("reg");
  vit.prefix_has_positions = name.number("reg") == 0 && !name.has_any({"deit3", "flexivit"});
  vit.has_layer_scale =
      name.has_any({"deit3", "dinov2", "tipsv2", "36x1", "plus", "intern300m", "vit2"}) &&
      !name.has("clip");
  vit.has_qkv_bias = !name.has("miil");
  vit.has_class_token = !name.has("vit2");
  arguments.final_norm = !name.has("intern300m");
  arguments.dynamic_img_size = name.has_any({"intern300m", "test"});
  if (name.has_any({"eva", "vit2"})) arguments.global_pool = "avg";
  if (name.has("quickgelu")) arguments.act_layer = "quick_gelu";
  if (name.has("36x1")) vit.blocks = 36;
  if (name.has("plus")) {
    vit.channels = 896;
    vit.heads = 14;
  }
  if (name.has("clip")) {
    vit.has_pre_norm = true;
    vit.norm_eps = 1e-5F;
  }
  if (name.has("siglip")) apply_siglip(name, arguments);
  if (name.has("gap")) apply_gap(name, arguments);
  if (name.has("radio")) apply_radio(name, arguments);
}

}  // namespace

TimmArguments arguments_named(const std::string& name) {
  const Name words(name);
  const NamedSize* const size = words.size();
  if (size == nullptr) {
    refuse_timm_name(name,
                     "only ResNet, MobileNetV3, MobileViT and plain Vision Transformers, such as "
                     "resnet50 or vit_base_patch16_224");
  }
  if (words.has("giant") && words.has_any({"dinov2", "tipsv2"})) {
    refuse_timm_name(name, "its MLP is a SwiGLU");
  }
  TimmArguments arguments{
      {.channels = size->channels, .blocks = size->blocks, .heads = size->heads}, size->mlp_ratio};
  apply_words(words, arguments);
  return arguments;
}

void refuse_timm_name(const std::string& name, const std::string& cause) {
  throw Error("the architecture \"" + name + "\" is not supported: " + cause, EXTATTN_UNSUPPORTED);
}

}  // namespace extattn::model
