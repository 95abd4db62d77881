#pragma once

#include "runtime/dispatch.h"
#include "runtime/view.h"

namespace extattn::runtime {

// Weights in the panels that a tile reads. See generators/algorithm/packing.h.
class PackedMatrix {
 public:
  // weights is [outputs, inputs].
  [[nodiscard]] Status init(const Target& target, const float* weights, size_t outputs,
                            size_t inputs);

  [[nodiscard]] const TileKernels& tile() const { return *tile_; }
  [[nodiscard]] size_t outputs() const { return outputs_; }
  [[nodiscard]] size_t inputs() const { return inputs_; }
  [[nodiscard]] size_t padded_outputs() const { return panels_ * tile_->columns; }
  [[nodiscard]] size_t size() const { return padded_outputs() * inputs_; }
  [[nodiscard]] const float* data() const { return data_.data(); }

  // Views data(), or any other array of this layout.
  [[nodiscard]] View<3> view_of(const float* panels) const {
    return view(Rows<const float>{panels, tile_->columns * inputs_}, tile_->columns, inputs_,
                panels_);
  }

 private:
  const TileKernels* tile_ = nullptr;
  size_t outputs_ = 0;
  size_t inputs_ = 0;
  size_t panels_ = 0;
  Owned<float> data_;
};

}  // namespace extattn::runtime
