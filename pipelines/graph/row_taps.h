// Tables that say which rows of one tensor make each row of another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pipelines/graph/tensors.h"
#include "runtime/threads/team.h"

namespace extattn::model {

// Each is [rows, taps]. A tap with no share repeats a row that has one, which no maximum notices.
struct RowTaps {
  std::size_t taps;
  std::vector<std::int32_t> sources;
  std::vector<float> shares;

  void add(std::size_t source, double share) {
    sources.push_back(static_cast<std::int32_t>(source));
    shares.push_back(static_cast<float>(share));
  }
};

// `zeros` rows of zeros, and then each of `rows` rows times `share`.
RowTaps copy_taps(std::size_t rows, double share = 1, std::size_t zeros = 0);

// One row from all of these.
RowTaps range_taps(runtime::Range rows);

struct Window {
  std::size_t kernel;
  std::size_t stride;
  std::size_t padding = 0;
};

// The mean of what lies inside the image, for each window.
RowTaps window_taps(Size from, Size to, Window window);

// Between an image and its unfolded form, either way. Where the sizes differ it resizes, as
// PyTorch's bilinear interpolation does.
RowTaps resize_taps(const TensorType& from, const TensorType& to);

}  // namespace extattn::model
