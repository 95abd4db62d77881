// A contact sheet of photos, each under a heat map.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipelines/model/config.h"

namespace extattn::image {

class Sheet {
 public:
  struct Layout {
    std::size_t tiles;
    std::size_t together = 1;     // a line holds a multiple of this many
    std::size_t tile_side = 128;  // unless the sheet would be too large
    bool has_colour_bar = false;
  };
  using Scale = std::ranges::min_max_result<float>;

  // Tiles have the shape of `input`.
  Sheet(const runtime::Target& target, model::Size input, const Layout& layout);

  [[nodiscard]] model::Size tile_size() const { return tile_; }

  // `photo` is dense RGB of a tile's size.
  void draw_photo(std::size_t tile, std::span<const std::uint8_t> photo);

  // `heat` has a value for each cell of `grid`. Its colours span `scale`, over a photo in grey, or
  // else its own values. `label` goes in the corner, and may hold digits, points and colons.
  void draw(std::size_t tile, std::span<const std::uint8_t> photo, std::span<const float> heat,
            model::Size grid, std::string_view label, std::optional<Scale> scale = {});

  void draw_colour_bar(Scale scale);

  [[nodiscard]] std::string as_png() const;

 private:
  runtime::Rows<std::uint8_t> lines_from(std::size_t x, std::size_t y);
  runtime::Rows<std::uint8_t> lines_of(std::size_t tile);

  const runtime::Target* target_;
  std::size_t columns_;
  std::size_t dot_;  // of the letters
  model::Size tile_{};
  model::Size size_{};
  std::vector<std::uint8_t> pixels_;
};

// Whether --maps drew the file, going by its name and its header.
bool is_sheet(const std::filesystem::path& path);

}  // namespace extattn::image
