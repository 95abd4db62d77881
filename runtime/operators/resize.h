#pragma once

#include <cstdint>

#include "runtime/dispatch.h"
#include "runtime/memory.h"

namespace extattn::runtime {

enum class Filter : std::uint8_t { bilinear, bicubic };

// Interleaved 8-bit RGB.
template <typename Byte>
struct Pixels {
  Rows<Byte> lines;
  size_t width;
  size_t height;
};

// The longest side of an image.
inline constexpr size_t kMaxImageSide = size_t{1} << 20;

// Stretches `from` over `to` with antialiasing, giving the bytes that Pillow's resize gives.
[[nodiscard]] Status resize(const Target& target, Filter filter,
                            const Pixels<const std::uint8_t>& from, const Pixels<std::uint8_t>& to);

}  // namespace extattn::runtime
