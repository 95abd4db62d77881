#include "pipelines/importers/timm_folder.h"

#include <algorithm>
#include <cmath>

#include "pipelines/importers/pretrained.h"
#include "pipelines/model/labels.h"

namespace extattn::model {

using std::size_t;

bool is_timm_wrapper(const Field& config) {
  const auto type = config.find("model_type");
  return type && type->text() == "timm_wrapper";
}

TimmFolder::TimmFolder(const Field& top)
    : config(top),
      data(top.find("pretrained_cfg").value_or(top)),  // early versions had it at the top
      arguments(top.find("model_args")),
      name(top["architecture"].text()),
      is_wrapped(is_timm_wrapper(top)) {}

Size TimmFolder::recommended_size() const {
  const auto size = data.find("input_size");
  if (!size) return kTimmDefaultSize;
  const auto sides = size->elements(3, 3);
  return {sides[2].integer(1, kMaxInputSide), sides[1].integer(1, kMaxInputSide)};
}

Preprocessing TimmFolder::preprocessing(Size input, size_t colours) const {
  Preprocessing steps{
      .input = input,
      .filter = data.named_or("interpolation", runtime::Filter::bicubic, kFilterNames),
      .mean = {0.485F, 0.456F, 0.406F},
      .deviation = {0.229F, 0.224F, 0.225F}};
  if (data.find("mean") || colours == 1)
    steps.mean = read_colours(data["mean"], colours, &Field::number);
  if (data.find("std") || colours == 1)
    steps.deviation = read_colours(data["std"], colours, &Field::positive_number);

  const auto given_share = data.find("crop_pct");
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
  const auto mode = data.find("crop_mode");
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
std::array<std::uint8_t, kColours> TimmFolder::mean_colour() const {
  std::array<std::uint8_t, kColours> colour{124, 116, 104};
  if (const auto mean = data.find("mean")) {
    const auto given = mean->elements(1, kColours);
    for (size_t i = 0; i < kColours; ++i) {
      colour[i] =
          static_cast<std::uint8_t>(std::nearbyint(255 * given[i % given.size()].real(0, 1)));
    }
  }
  return colour;
}

std::optional<Field> TimmFolder::setting(const std::string& key) const {
  return config.find(key) ? config.find(key) : data.find(key);
}

size_t TimmFolder::class_count() const {
  const auto built = is_wrapped ? config.find("num_labels") : argument("num_classes");
  if (const auto count = config.find("num_classes") || !built ? setting("num_classes") : built) {
    return count->integer(0, kMaxLabels);
  }
  const auto names = config.find("id2label");
  return names ? std::min(names->size(), kMaxLabels) : 1000;
}

std::vector<std::string> TimmFolder::labels() const {
  const size_t count = class_count();
  if (const auto offset = data.find("label_offset"); offset && offset->integer(0, SIZE_MAX) > 0) {
    offset->refuse("0");
  }
  std::vector<std::string> labels = read_transformers_labels(config, count);
  const auto names = setting("label_names") ? setting("label_names") : setting("labels");
  // timm stores no names for ImageNet's classes. The weights' tag says what they were trained on.
  const auto tag = data.find("tag");
  if (!names && tag && tag->text().contains("in1k") &&
      labels == numbered_labels(kImageNetClasses)) {
    return imagenet_labels();
  }
  // transformers keeps the old names when it gives a model other classes, and ignores them.
  if (!names || count == 0 || (is_wrapped && names->size() != count)) return labels;
  const auto listed = names->is_list() ? names->elements(count, count) : std::vector<Field>{};
  const auto descriptions = is_wrapped ? std::nullopt : setting("label_descriptions");
  for (size_t i = 0; i < count; ++i) {
    if (const auto given = listed.empty() ? names->find(std::to_string(i)) : listed[i]) {
      labels[i] = given->text();
    }
    if (const auto description = descriptions ? descriptions->find(labels[i]) : std::nullopt) {
      labels[i] = description->text();
    }
  }
  return labels;
}

}  // namespace extattn::model
