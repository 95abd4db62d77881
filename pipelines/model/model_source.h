// A model on disk: a file in extattn's own format, or a pretrained model's folder.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "pipelines/graph/network.h"
#include "pipelines/importers/pretrained.h"
#include "pipelines/model/metadata.h"

namespace extattn::model {

// An error names the file and the cause.
class ModelSource {
 public:
  // `size` is the side of the network's input, or 0 for the model's own.
  explicit ModelSource(const std::filesystem::path& path_or_name, std::size_t size = 0);

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] Metadata metadata() const;

  // What to tell someone who wants classes from a model that has none.
  [[nodiscard]] const std::string& why_headless() const { return why_headless_; }

  // It takes the tensors, so it can be called once.
  std::unique_ptr<Network> load(const runtime::Hardware& hardware, Weights::Observer observer = {});

 private:
  void read_folder(const std::filesystem::path& folder);
  [[nodiscard]] std::unique_ptr<Weights> open_weights() const;

  std::size_t size_;
  std::filesystem::path path_;
  std::unique_ptr<Safetensors> file_;
  std::optional<Pretrained> pretrained_;
  Config config_{};
  std::string why_headless_;
};

}  // namespace extattn::model
