// transformers' image processors. A key that is absent has the processor's default.
#include <algorithm>

#include "pipelines/importers/pretrained.h"
#include "pipelines/model/json.h"

namespace extattn::model {
namespace {

using std::size_t;

constexpr size_t kDefaultSide = 224;

// From here on, ConvNext's processor stretches the image and does not crop it.
constexpr size_t kLeastStretchedSide = 384;

// Null turns a step off, though it may be on where its key is absent.
bool takes_step(const Field& processor, const std::string& key, bool by_default = true) {
  return processor.flag_or(key, by_default && !processor.holds_null(key));
}

// Nothing if the file does not say.
std::optional<Processor> read_kind(const Field& processor) {
  std::optional<Processor> kind;
  for (const auto* key : {"feature_extractor_type", "image_processor_type"}) {
    const auto type = processor.find(key);
    if (!type) continue;
    const auto is = [&](const std::string& family) {
      return type->text().starts_with(family + "ImageProcessor") ||
             type->text() == family + "FeatureExtractor";
    };
    if (!is("ViT") && !is("Bit") && !is("ConvNext"))
      type->refuse("ViTImageProcessor, BitImageProcessor or ConvNextImageProcessor");
    kind = is("Bit") ? Processor::bit : Processor::convnext;
    if (is("ViT")) kind = Processor::vit;
  }
  return kind;
}

Size read_processor_size(const std::optional<Field>& given) {
  if (!given) return {kDefaultSide, kDefaultSide};
  const Field& field = *given;
  if (!field.is_object()) return read_size(field);
  field.allow_only({"width", "height"});
  return {field["width"].integer(1, kMaxInputSide), field["height"].integer(1, kMaxInputSide)};
}

std::string size_text(Size size) {
  return std::to_string(size.width) + " x " + std::to_string(size.height);
}

// The length of the shorter side if the image is to keep its shape, and otherwise 0.
size_t read_shorter_side(const Field& processor, Processor kind) {
  const auto size = processor.find("size");
  if (!size && kind == Processor::convnext) return kLeastStretchedSide;
  if (!size) return kind == Processor::bit ? kDefaultSide : 0;
  if (size->is_list()) return 0;
  if (!size->is_object()) {
    const bool is_square = takes_step(processor, "default_to_square", kind == Processor::vit);
    return is_square ? 0 : size->integer(1, kMaxInputSide);
  }
  if (size->find("shortest_edge")) size->allow_only({"shortest_edge"});
  return size->integer_or("shortest_edge", 0, 1, kMaxInputSide);
}

void read_resize_and_crop(const Field& processor, Processor kind, Preprocessing& steps) {
  const bool crops = takes_step(processor, "do_center_crop", kind == Processor::bit);
  steps.shorter_side = read_shorter_side(processor, kind);
  if (steps.shorter_side != 0 && !crops)
    processor["size"].refuse("a height and a width, unless do_center_crop is true");
  steps.resized = steps.shorter_side != 0 ? Size{steps.shorter_side, steps.shorter_side}
                                          : read_processor_size(processor.find("size"));
  steps.input = steps.resized;
  if (crops) {
    steps.input = read_processor_size(kind == Processor::bit ? processor.find("crop_size")
                                                             : processor["crop_size"]);
  }
  // Its two backends pad differently.
  if (steps.input.width > steps.resized.width || steps.input.height > steps.resized.height)
    processor["crop_size"].refuse("no larger than size");
}

void read_crop_share(const Field& processor, size_t size, Preprocessing& steps) {
  const size_t given = read_shorter_side(processor, Processor::convnext);
  if (given == 0) processor["size"].refuse("a shortest_edge");
  require_off(processor, "do_center_crop");
  const size_t side = size != 0 ? size : given;
  steps.input = steps.resized = {side, side};
  if (side >= kLeastStretchedSide) return;
  const auto share = processor.find("crop_pct");
  steps.shorter_side =
      static_cast<size_t>(static_cast<double>(side) / (share ? share->real(0.1, 1) : 0.875));
  steps.resized = {steps.shorter_side, steps.shorter_side};
}

// By Pillow's numbers, of which 0 is the nearest pixel.
runtime::Filter read_filter(const Field& processor, Processor kind) {
  using enum runtime::Filter;
  constexpr std::array filters{lanczos, bilinear, bicubic, box, hamming};
  return filters[processor.integer_or("resample", kind == Processor::vit ? 2 : 3, 1,
                                      filters.size()) -
                 1];
}

void read_colour_steps(const Field& processor, Processor kind, size_t colours,
                       Preprocessing& steps) {
  const bool normalises = takes_step(processor, "do_normalize");
  steps.mean.fill(normalises ? 0.5F : 0);
  steps.deviation.fill(normalises ? 0.5F : 1);
  if (normalises && kind == Processor::bit) {
    steps.mean = {0.48145466F, 0.4578275F, 0.40821073F};
    steps.deviation = {0.26862954F, 0.26130258F, 0.27577711F};
  }
  if (const auto mean = processor.find("image_mean"); mean && normalises)
    steps.mean = read_colours(*mean, colours, &Field::number);
  if (const auto deviation = processor.find("image_std"); deviation && normalises)
    steps.deviation = read_colours(*deviation, colours, &Field::positive_number);

  // Pixels are always divided by 255, so any other factor goes into the mean and the deviation.
  const auto factor = processor.find("rescale_factor");
  double excess = factor ? 255 * factor->real(1e-9, 1e9) : 1;
  if (!takes_step(processor, "do_rescale")) excess = 255;
  for (auto* values : {&steps.mean, &steps.deviation}) {
    for (float& value : *values) value /= static_cast<float>(excess);
  }
}

}  // namespace

void read_transformers_preprocessing(const Field& processor, size_t size, Pretrained& model) {
  const Processor kind = read_kind(processor).value_or(model.processor);
  if (!takes_step(processor, "do_resize")) processor["do_resize"].refuse("true");
  Preprocessing steps{.filter = read_filter(processor, kind)};
  if (kind == Processor::convnext) {
    read_crop_share(processor, size, steps);
  } else {
    read_resize_and_crop(processor, kind, steps);
  }
  if (const auto padded = processor.find("pad_size");
      padded && processor.flag_or("do_pad", false) && read_processor_size(padded) != steps.input) {
    padded->refuse("the size before padding, " + size_text(steps.input));
  }
  if (model.has_fixed_size && size == 0 && steps.input != model.preprocessing.input) {
    throw Error("it makes images of " + size_text(steps.input) + ", but the model takes " +
                size_text(model.preprocessing.input));
  }
  steps.odd_margin_rounds_down = steps.shorter_side != 0 || steps.resized != steps.input;
  read_colour_steps(processor, kind, model.vit.colours, steps);
  model.preprocessing = size != 0 ? steps.at_size(size) : steps;
}

}  // namespace extattn::model
