// From pixels to classes or an embedding.
#pragma once

#include <extattn/classifier.h>

#include <cstddef>
#include <cstdint>
#include <extattn/extattn.hpp>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "pipelines/model/framing.h"
#include "pipelines/model/network.h"

namespace extattn::model {

using Prediction = extattn_prediction;

// It does not change once loaded, so threads may share it.
class Classifier {
 public:
  // `model` is a file, a pretrained model's folder or its name in the Hugging Face cache. `labels`,
  // unless it is empty, is a file of names for the classes. An error names the file and the cause.
  Classifier(const std::filesystem::path& model, const std::filesystem::path& labels,
             const runtime::Hardware& hardware);

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Network& network() const { return *network_; }

  // Throws unless the model has classes.
  void require_head() const;

  // What the network sees of a photo, as dense RGB of any size.
  [[nodiscard]] std::vector<std::uint8_t> frame(const Photo& photo, Size size,
                                                const runtime::Team& team = {}) const;

  // The `top` likeliest classes, likeliest first. `attention`, if it is not null, gets the weights
  // of each of the network's memories.
  std::vector<Prediction> classify(const Photo& photo, std::size_t top, Workspace& workspace,
                                   const runtime::Team& team,
                                   std::vector<float>* attention = nullptr) const;

  // What the head reads.
  std::vector<float> embed(const Photo& photo, Workspace& workspace,
                           const runtime::Team& team) const;

  // The network's input.
  [[nodiscard]] std::vector<float> prepare(const Photo& photo, const runtime::Team& team) const;

 private:
  const runtime::Target* target_;
  Config config_;
  std::string why_headless_;
  std::unique_ptr<Network> network_;
};

}  // namespace extattn::model
