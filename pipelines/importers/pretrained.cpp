#include "pipelines/importers/pretrained.h"

#include "pipelines/input_file.h"
#include "pipelines/model/json.h"

namespace extattn::model {
namespace {

namespace fs = std::filesystem;

template <typename Read>
void read_json_file(const fs::path& path, const Read& read) {
  naming(path, [&] {
    const Document document(read_text_file(path), "the file");
    read(Field(document.root(), "config"));
  });
}

// As transformers' image-classification pipeline chooses, which opens timm's folders too.
Scores read_scores(const Field& config, std::size_t classes) {
  const auto problem = config.find("problem_type");
  const Scores scores =
      problem ? problem->one_of<Scores>({{"single_label_classification", Scores::softmax},
                                         {"multi_label_classification", Scores::sigmoid},
                                         {"regression", Scores::none}})
              : Scores::softmax;
  return scores == Scores::softmax && classes == 1 ? Scores::sigmoid : scores;
}

// What transformers lets the configuration of any model say about its weights.
void require_plain_weights(const Field& config) {
  for (const char* key : {"quantization_config", "pruned_heads", "per_layer_config"}) {
    if (const auto field = config.find(key); field && field->size() > 0) field->refuse("empty");
  }
  if (const auto name = config.find("transformers_weights"); name && name->text() != kWeightsFile) {
    name->refuse(kWeightsFile);
  }
}

// A processor's own file overrules that of its image processor.
void read_image_processor(const fs::path& folder, bool is_optional, std::size_t size,
                          Pretrained& model) {
  bool is_read = false;
  const auto read = [&](const Field& processor) {
    is_read = true;
    const auto type = processor.find("image_processor_type");
    if (is_optional && (!type || type->text() == "TimmWrapperImageProcessor")) return;
    read_transformers_preprocessing(processor, size, model);
  };
  if (const fs::path path = folder / "processor_config.json"; is_there(path)) {
    read_json_file(path, [&](const Field& all) {
      if (const auto processor = all.find("image_processor")) read(*processor);
    });
  }
  const fs::path path = folder / "preprocessor_config.json";
  if (!is_read && (!is_optional || is_there(path))) read_json_file(path, read);
}

}  // namespace

Pretrained read_pretrained(const fs::path& folder, std::size_t size) {
  Pretrained model{};
  bool is_timm = false;
  bool is_wrapped = false;
  read_json_file(folder / kConfigFile, [&](const Field& config) {
    is_wrapped = is_timm_wrapper(config);
    is_timm = is_wrapped || (config.find("architecture") && !config.find("model_type"));
    model = is_timm ? read_timm(config, size) : read_transformers(config);
    model.scores = read_scores(config, model.labels.size());
    require_plain_weights(config);
  });
  if (const fs::path adapter = folder / "adapter_config.json"; is_there(adapter)) {
    throw Error(adapter.string() + ": an adapter is not supported: merge it into the weights first",
                EXTATTN_UNSUPPORTED);
  }
  if (!is_timm || is_wrapped) read_image_processor(folder, is_wrapped, size, model);
  return model;
}

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

bool is_model(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable) || is_there(path / kConfigFile) ||
         is_there(path / kWeightsFile);
}

Size read_size(const Field& field) {
  const auto sides = field.is_list() ? field.elements(2, 2) : std::vector{field, field};
  return {sides[1].integer(1, kMaxInputSide), sides[0].integer(1, kMaxInputSide)};
}

std::size_t read_colour_count(const Field& field) {
  const std::size_t count = field.integer(0, SIZE_MAX);
  if (count != 1 && count != kColours) field.refuse("1 or 3");
  return count;
}

std::array<float, kColours> read_colours(const Field& field, std::size_t count,
                                         float (Field::*read)() const) {
  const auto given = field.is_list() ? field.elements(1, kColours) : std::vector{field};
  if (given.size() == 2) field.refuse("1 or 3 numbers");
  std::array<float, kColours> values{};
  for (std::size_t colour = 0; colour < kColours; ++colour) {
    values[colour] = (given[colour % given.size()].*read)();
    if (count == 1 && values[colour] != values[0]) field.refuse("one number for a grey model");
  }
  return values;
}

void require_off(const Field& settings, const std::string& key) {
  if (settings.flag_or(key, false)) settings[key].refuse("false");
}

std::string renamed(std::string name,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> changes) {
  for (const auto& [ours, theirs] : changes) {
    if (const std::size_t at = name.find(ours); at != std::string::npos) {
      name.replace(at, ours.size(), theirs);
    }
  }
  return name;
}

}  // namespace extattn::model
