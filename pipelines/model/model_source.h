// A model on disk: a file in extattn's own format, or a pretrained model's folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "pipelines/model/metadata.h"
#include "pipelines/model/network.h"
#include "pipelines/model/pretrained.h"

namespace extattn::model {

enum class Headless : std::uint8_t { refused, allowed };

// An error names the file and the cause.
class ModelSource {
 public:
  ModelSource(const std::filesystem::path& model, Headless headless);

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] Metadata metadata() const;

  // It takes the tensors, so it can be called once.
  std::unique_ptr<Network> load(const runtime::Hardware& hardware, Weights::Observer observer = {});

 private:
  void read_folder(const std::filesystem::path& folder, Headless headless);

  std::filesystem::path path_;
  std::unique_ptr<Safetensors> file_;
  std::optional<Pretrained> pretrained_;
  Config config_{};
};

}  // namespace extattn::model
