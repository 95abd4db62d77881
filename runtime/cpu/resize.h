#pragma once

#include <cstdint>

#include "runtime/cpu/dispatch.h"
#include "runtime/cpu/pixels.h"
#include "runtime/threads/team.h"

namespace extattn::runtime {

enum class Filter : std::uint8_t { bilinear, bicubic, lanczos, box, hamming };

// Along one axis: the inputs that one output reads, and the share that each has in it.
class Footprint {
 public:
  Footprint(Filter filter, size_t inputs, size_t outputs, size_t output);

  [[nodiscard]] Range inputs() const { return inputs_; }
  [[nodiscard]] double weight(size_t input) const;

  // No output of this size reads more.
  [[nodiscard]] size_t most_inputs() const;

 private:
  Filter filter_;
  double centre_;
  double widening_;
  Range inputs_{};
  double total_ = 1;
};

// Refuses an image that is empty or past the limits.
[[nodiscard]] Status check_image_size(size_t width, size_t height);

// The size of a resized image, and the corner of the part of it that is wanted.
struct Window {
  size_t whole_width;
  size_t whole_height;
  size_t left = 0;
  size_t top = 0;
};

// Stretches `from` with antialiasing, giving the bytes that Pillow's resize and then crop give.
// What lies outside the window is never computed. `to` is RGB, whatever the format of `from`.
[[nodiscard]] Status resize(const Target& target, Filter filter,
                            const Pixels<const std::uint8_t>& from, const Window& window,
                            const Pixels<std::uint8_t>& to, const Team& team = {});

[[nodiscard]] inline Status resize(const Target& target, Filter filter,
                                   const Pixels<const std::uint8_t>& from,
                                   const Pixels<std::uint8_t>& to) {
  return resize(target, filter, from, {to.width, to.height}, to);
}

}  // namespace extattn::runtime
