// What every folder of timm's says, whatever its architecture.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipelines/model/config.h"
#include "pipelines/model/json.h"

namespace extattn::model {

inline constexpr Size kTimmDefaultSize{224, 224};

struct TimmFolder {
  explicit TimmFolder(const Field& top);

  [[nodiscard]] std::optional<Field> argument(const std::string& key) const {
    return arguments ? arguments->find(key) : std::nullopt;
  }

  [[nodiscard]] Size recommended_size() const;

  // As timm.data.create_transform does it for evaluation.
  [[nodiscard]] Preprocessing preprocessing(Size input, std::size_t colours) const;

  [[nodiscard]] std::vector<std::string> labels() const;

  Field config;
  Field data;                      // of the pretrained weights
  std::optional<Field> arguments;  // which overrule the name
  std::string name;
  bool is_wrapped;  // by transformers

 private:
  [[nodiscard]] std::array<std::uint8_t, kColours> mean_colour() const;
  [[nodiscard]] std::optional<Field> setting(const std::string& key) const;
  [[nodiscard]] std::size_t class_count() const;
};

}  // namespace extattn::model
