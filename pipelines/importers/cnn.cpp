#include "pipelines/importers/cnn.h"

#include <utility>

#include "pipelines/error.h"

namespace extattn::model {

Cnn::Cnn(const Config& config, const Backbone& backbone, Weights& weights)
    : Builder({config.preprocessing.input, kColours}),
      config_(&config),
      backbone_(&backbone),
      weights_(&weights) {}

std::string Cnn::own_name(const std::string& module) {
  return std::string(kBackbonePrefix) + module;
}

bool Cnn::has(const std::string& module) const {
  return weights_->has(own_name(module) + ".weight");
}

Shape Cnn::shape(const std::string& module) const {
  Shape found = weights_->shape(own_name(module) + ".weight");
  if (found.size() < 2 || found[1] == 0) {
    throw Error("tensor " + module + ".weight " + (has(module) ? "is no matrix" : "is missing"));
  }
  return found;
}

TensorId Cnn::convolve(TensorId x, const std::string& module, const std::string& batch_norm,
                       Activation activation, std::size_t stride) {
  const Shape filters = shape(module);
  const std::size_t kernel = filters.back();
  if (!batch_norm.empty()) weights_->drop(own_name(batch_norm) + ".num_batches_tracked");
  return convolution(x, filters[0], {kernel, stride, kernel / 2},
                     {.name = own_name(module),
                      .groups = type(x).channels / filters[1],
                      .has_bias = weights_->has(own_name(module) + ".bias"),
                      .batch_norm = batch_norm.empty() ? "" : own_name(batch_norm),
                      .activation = activation});
}

TensorId Cnn::replace(TensorId x, const std::string& module) {
  replaced_.insert(module);
  return add_blocks(*this, x, backbone_->replaced.at(module), own_name(module),
                    config_->architecture.norm_eps);
}

TensorId Cnn::pool(TensorId x) {
  const Architecture& architecture = config_->architecture;
  features_ = add_blocks(*this, x, architecture.blocks, "blocks", architecture.norm_eps);
  set_stage(Stage::head);
  return mean(features_);
}

Graph Cnn::finish(TensorId embedding) && {
  for (const auto& [module, blocks] : backbone_->replaced) {
    if (!replaced_.contains(module)) throw Error("the backbone has no block called " + module);
  }
  return std::move(*this).Builder::finish(features_, embedding, config_->labels.size());
}

Graph build_cnn(const Config& config, const Backbone& backbone, Weights& weights) {
  Cnn cnn(config, backbone, weights);
  auto add = add_resnet;
  if (backbone.family == Family::mobilenet) add = add_mobilenet;
  if (backbone.family == Family::mobilevit) add = add_mobilevit;
  const TensorId embedding = add(cnn);
  return std::move(cnn).finish(embedding);
}

}  // namespace extattn::model
