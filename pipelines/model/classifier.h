// From pixels to classes or an embedding.
#pragma once

#include <extattn/classifier.h>

#include <cstddef>
#include <cstdint>
#include <extattn/extattn.hpp>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pipelines/graph/network.h"
#include "pipelines/model/framing.h"
#include "runtime/api/hardware.h"

namespace extattn::model {

using Prediction = extattn_prediction;

// It does not change once loaded, so threads may share it.
class Classifier {
 public:
  // `model` is a file, a pretrained model's folder or its name in the Hugging Face cache. `labels`,
  // unless it is empty, is a file of names for the classes. `size`, unless it is 0, is the side
  // of the network's input. An error names the file and the cause.
  Classifier(const std::filesystem::path& model, const std::filesystem::path& labels,
             const runtime::Hardware& hardware, std::size_t size = 0);

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Network& network() const { return *network_; }

  // Throws unless the model has classes.
  void require_head() const;

  // What the network sees of a photo, as dense RGB of any size.
  [[nodiscard]] std::vector<std::uint8_t> frame(const Photo& photo, Size size,
                                                const runtime::Team& team = {}) const;

  // The photos are one batch. `attention`, if it is not null, gets the weights of each of the
  // network's memories, for a single photo.
  std::vector<float> logits(std::span<const Photo> photos, Workspace& workspace,
                            const runtime::Team& team,
                            std::vector<float>* attention = nullptr) const;

  // Each photo's `top` likeliest classes, likeliest first.
  std::vector<Prediction> classify(std::span<const Photo> photos, std::size_t top,
                                   Workspace& workspace, const runtime::Team& team,
                                   std::vector<float>* attention = nullptr) const;

  // What the head reads.
  std::vector<float> embed(std::span<const Photo> photos, Workspace& workspace,
                           const runtime::Team& team) const;

  // The network's input.
  [[nodiscard]] std::vector<float> prepare(std::span<const Photo> photos,
                                           const runtime::Team& team) const;

 private:
  const runtime::Target* target_;
  Config config_;
  std::string why_headless_;
  std::unique_ptr<Network> network_;
};

}  // namespace extattn::model
