// A contact sheet of photos, each under a heat map.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "pipelines/model/config.h"

namespace extattn::image {

class Sheet {
 public:
  // Tiles have the shape of `input`, and lie in lines of a multiple of `together`.
  Sheet(const runtime::Target& target, model::Size input, std::size_t tiles, std::size_t together);

  [[nodiscard]] model::Size tile_size() const { return tile_; }

  // `photo` is dense RGB of a tile's size, and `heat` has a value for each cell of `grid`. The
  // colours run from its least to its greatest. `number` goes in the corner.
  void draw(std::size_t tile, std::span<const std::uint8_t> photo, std::span<const float> heat,
            model::Size grid, std::size_t number);

  [[nodiscard]] std::string as_png() const;

 private:
  const runtime::Target* target_;
  std::size_t columns_;
  model::Size tile_{};
  model::Size size_{};
  std::vector<std::uint8_t> pixels_;
};

// Whether --maps drew the file, going by its name and its header.
bool is_sheet(const std::filesystem::path& path);

}  // namespace extattn::image
