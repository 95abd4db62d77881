#include "pipelines/model/model_source.h"

#include <utility>

#include "pipelines/error.h"
#include "pipelines/importers/architectures.h"
#include "pipelines/importers/backbones.h"
#include "pipelines/model/hub_cache.h"
#include "pipelines/model/resized_weights.h"

namespace extattn::model {
namespace {

namespace fs = std::filesystem;

fs::path weights_in(const fs::path& folder) {
  if (is_there(folder / kWeightsFile)) return folder / kWeightsFile;
  std::string cause = std::string("it holds no ") + kWeightsFile;
  if (is_there(folder / "pytorch_model.bin")) {
    cause += ", and pytorch_model.bin is a pickle, which extattn does not read";
  } else if (is_there(folder / "model.safetensors.index.json")) {
    cause += ", and extattn does not read weights in shards";
  }
  throw Error(folder.string() + ": " + cause);
}

}  // namespace

ModelSource::ModelSource(const fs::path& path_or_name, std::size_t size) : size_(size) {
  if (size > kMaxInputSide) {
    throw Error("the size must be at most " + std::to_string(kMaxInputSide) + ", not " +
                std::to_string(size));
  }
  const fs::path model = find_model(path_or_name);
  std::error_code unreadable;
  const bool is_folder = fs::is_directory(model, unreadable);
  const fs::path folder = is_folder ? model : model.parent_path();
  const bool has_config = is_there(folder / kConfigFile);
  // Another architecture is named before the weights are looked for.
  if (is_folder && has_config) read_folder(folder);
  path_ = is_folder ? weights_in(folder) : model;
  file_ = naming(path_, [&] { return std::make_unique<Safetensors>(path_); });
  if (!is_folder && has_config && !has_own_format(*file_)) read_folder(folder);
  if (pretrained_) return;
  config_ = naming(path_, [&] { return read_config(*file_); });
  if (size != 0) config_.preprocessing = config_.preprocessing.at_size(size);
}

void ModelSource::read_folder(const fs::path& folder) {
  Pretrained& model = pretrained_.emplace(read_pretrained(folder, size_));
  if (model.labels.empty()) {
    why_headless_ =
        (folder / kConfigFile).string() + ": the model has no classification head, since " +
        model.why_headless +
        ": take its embeddings, or train a head with `python -m extattn train --backbone`";
  }
  config_ = {model.backbone ? Architecture{.norm_eps = 1e-5F, .backbone = model.backbone}
                            : model.vit.architecture(model.preprocessing.input),
             model.preprocessing, std::move(model.labels)};
  config_.architecture.scores = model.scores;
}

Metadata ModelSource::metadata() const {
  return pretrained_ ? metadata_of_pretrained(config_) : file_->metadata();
}

std::unique_ptr<Weights> ModelSource::open_weights() const {
  if (pretrained_ && pretrained_->backbone)
    return std::make_unique<Weights>(*file_, find_backbone_names(*pretrained_->backbone, *file_));
  if (pretrained_) {
    return fold_weights(pretrained_->vit, config_.preprocessing.input, *file_,
                        pretrained_->find_layout(*file_));
  }
  auto weights = std::make_unique<Weights>(*file_);
  if (size_ == 0) return weights;
  return std::make_unique<ResizedWeights>(*file_, build_graph(read_config(*file_), *weights),
                                          build_graph(config_, *weights));
}

std::unique_ptr<Network> ModelSource::load(const runtime::Hardware& hardware,
                                           Weights::Observer observer) {
  return naming(path_, [&] {
    const std::unique_ptr<Weights> weights = open_weights();
    weights->show_to(std::move(observer));
    try {
      auto network = std::make_unique<Network>(build_graph(config_, *weights), *weights,
                                               Backend::make(hardware));
      file_->check_all_taken();
      return network;
    } catch (const Error& error) {
      if (!pretrained_ || pretrained_->timm_name.empty()) throw;
      throw Error(
          std::string(error.what()) + " (the architecture is \"" + pretrained_->timm_name + "\")",
          error.status());
    }
  });
}

}  // namespace extattn::model
