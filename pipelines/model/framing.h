// Which pixels of a photo the network sees, and in what order.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "pipelines/model/config.h"

namespace extattn::model {

using Photo = runtime::Pixels<const std::uint8_t>;

// The network's input as dense RGB, if that input were `size`.
std::vector<std::uint8_t> framed(const runtime::Target& target, const Preprocessing& steps,
                                 const Photo& photo, Size size, const runtime::Team& team);

// From [height, width, colour] to a row for each patch, which is [colour, line, column].
std::vector<float> cut_into_patches(std::span<const float> image, Size size,
                                    const Patches& patches);

}  // namespace extattn::model
