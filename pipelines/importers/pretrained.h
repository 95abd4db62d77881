// Models as other libraries save them. See docs/classify.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipelines/importers/vit.h"
#include "pipelines/model/config.h"

namespace extattn::model {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";

// transformers' image processors.
enum class Processor : std::uint8_t { vit, bit, convnext };

struct Pretrained {
  Vit vit;  // unless there is a backbone
  Preprocessing preprocessing;
  std::vector<std::string> labels;
  std::string why_headless;  // if there are no labels
  // It also drops the tensors that the library itself would ignore.
  std::function<Layout(Safetensors& file)> find_layout;
  Scores scores = Scores::softmax;
  std::string timm_name;  // which implies more tensors than the configuration shows
  std::optional<Backbone> backbone;
  Processor processor = Processor::vit;  // where the folder names none
  bool has_fixed_size = true;            // in its library, so the processor must give that size
};

// Reads the folder's configuration, for an input of this side or, if that is 0, the model's own.
// An error names the file and the cause.
Pretrained read_pretrained(const std::filesystem::path& folder, std::size_t size);

bool is_there(const std::filesystem::path& path);

// Whether it is a file, or a folder that has a configuration or weights.
bool is_model(const std::filesystem::path& path);

// What follows is for the readers of each library. `config` is the folder's kConfigFile.

// It also reads what transformers saves of a timm model.
Pretrained read_timm(const Field& config, std::size_t size);
bool is_timm_wrapper(const Field& config);
std::string timm_name_in_block(const std::string& part);

// Arguments that bear only on how timm builds and loads a model.
inline constexpr std::array kTimmLoadingKeys{
    "device",     "dtype",      "out_indices", "pretrained_strict", "pretrained", "cache_dir",
    "scriptable", "exportable", "no_jit"};

// Of the preprocessing, it gives only the input's size.
Pretrained read_transformers(const Field& config);
std::vector<std::string> read_transformers_labels(const Field& config, std::size_t count);
void read_transformers_preprocessing(const Field& processor, std::size_t size, Pretrained& model);

// A side, or a height and a width.
Size read_size(const Field& field);

// Of an image: grey or RGB.
std::size_t read_colour_count(const Field& field);

// One value for all colours, or one for each of the model's `count`.
std::array<float, kColours> read_colours(const Field& field, std::size_t count,
                                         float (Field::*read)() const);

// Refuses the key if it is true.
void require_off(const Field& settings, const std::string& key);

// Replaces the first occurrence of each text in turn.
std::string renamed(std::string name,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> changes);

}  // namespace extattn::model
