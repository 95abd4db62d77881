// What a network's layers pass to one another, and where their weights come from.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace extattn::model {

struct Size {
  std::size_t width;
  std::size_t height;

  [[nodiscard]] std::size_t area() const { return width * height; }
  bool operator==(const Size&) const = default;
};

// One image's floats: a row of channels for each pixel or token.
struct TensorType {
  Size grid;
  std::size_t channels;
  std::size_t prefix = 0;  // the learnt tokens that come before the grid's
  // MobileViT unfolds patches of this side into a sequence for each place in a patch.
  std::size_t patch = 1;

  [[nodiscard]] std::size_t sequences() const { return patch * patch; }
  [[nodiscard]] std::size_t tokens() const { return prefix + grid.area(); }
  [[nodiscard]] std::size_t rows() const { return sequences() * tokens(); }

  // The pixels as they lie in the image, and the row of each.
  [[nodiscard]] Size pixels() const { return {grid.width * patch, grid.height * patch}; }
  [[nodiscard]] std::size_t row_of(std::size_t x, std::size_t y) const {
    const std::size_t sequence = (y % patch * patch) + (x % patch);
    return (sequence * tokens()) + prefix + (y / patch * grid.width) + (x / patch);
  }

  [[nodiscard]] TensorType with_channels(std::size_t count) const {
    return {grid, count, prefix, patch};
  }
  bool operator==(const TensorType&) const = default;
};

using Shape = std::vector<std::size_t>;

// A model's tensors by name. Each is read when its layer is loaded, so few are in memory at once.
class WeightSource {
 public:
  WeightSource() = default;
  WeightSource(const WeightSource&) = delete;
  WeightSource& operator=(const WeightSource&) = delete;
  virtual ~WeightSource() = default;

  [[nodiscard]] virtual bool has(const std::string& name) const = 0;

  // Once for each. It throws unless the tensor has this shape.
  virtual std::vector<float> take(const std::string& name, const Shape& shape) = 0;

  // Empty if the model has no such tensor.
  std::vector<float> take_if_present(const std::string& name, const Shape& shape) {
    return has(name) ? take(name, shape) : std::vector<float>{};
  }
};

}  // namespace extattn::model
