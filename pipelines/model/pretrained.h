// Vision Transformers as other libraries save them. See docs/pretrained.md.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipelines/model/config.h"
#include "pipelines/model/vit.h"

namespace extattn::model {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";

struct Pretrained {
  Vit vit;
  Preprocessing preprocessing;
  std::vector<std::string> labels;
  std::string why_headless;  // if there are no labels
  // It also drops the tensors that the library itself would ignore.
  std::function<Layout(Safetensors& file)> find_layout;
  Scores scores = Scores::softmax;
  std::string timm_name;  // which implies more tensors than the configuration shows
};

// Reads the folder's configuration. An error names the file and the cause.
Pretrained read_pretrained(const std::filesystem::path& folder);

bool is_there(const std::filesystem::path& path);

// What follows is for the readers of each library. `config` is the folder's kConfigFile.

// It also reads what transformers saves of a timm model.
Pretrained read_timm(const Field& config);
bool is_timm_wrapper(const Field& config);

// Of the preprocessing, it gives only the input's size.
Pretrained read_transformers(const Field& config);
std::vector<std::string> read_transformers_labels(const Field& config, std::size_t count);
void read_transformers_preprocessing(const Field& processor, Pretrained& model);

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
