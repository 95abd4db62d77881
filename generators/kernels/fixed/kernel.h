// The kernels in fixed point. A matrix is padded to whole vectors both ways, and but for a few has
// at most kChunkTokens rows. An output may be the same memory as the input of its type.
#pragma once

#include <Halide.h>

#include <cstdint>

#include "generators/kernels/kernel.h"
#include "generators/schedules/hexagon.h"

namespace extattn::kernels::fixed {

using algorithm::define;
using algorithm::value;
using algorithm::with_axes;
namespace steps = algorithm::fixed;

template <int Dimensions>
using Values = In<Dimensions, int32_t>;
template <int Dimensions>
using Results = Out<Dimensions, int32_t>;

template <typename Derived>
class Kernel : public Halide::Generator<Derived> {
 public:
  Halide::GeneratorParam<bool> uses_vectors{"uses_vectors", true};
  Halide::GeneratorParam<int> tile_rows{"tile_rows", 8};
  Halide::GeneratorParam<int> words_together{"words_together", 8};

 protected:
  [[nodiscard]] schedules::Hexagon hexagon() const {
    return schedules::Hexagon({uses_vectors, tile_rows, words_together});
  }

  // Once every output is defined.
  template <typename... Stages>
  void place(const Stages&... stages) {
    hexagon().apply(stages...);
    schedules::Hexagon::finish(this->get_pipeline());
  }

  // Says that each row starts on a vector, which halves the cost of loading and storing it.
  template <typename... Buffers>
  void align(Buffers&... buffers) const {
    if (this->get_target().arch != Halide::Target::Hexagon) return;
    const auto one = [](auto& buffer) {
      constexpr int bytes = kFixedLanes * 4;
      const int lanes = bytes / buffer.type().bytes();
      buffer.set_host_alignment(bytes);
      if (const int last = buffer.dimensions() - 1; last > 0)
        buffer.dim(last).set_stride(buffer.dim(last).stride() / lanes * lanes);
    };
    (one(buffers), ...);
  }
};

}  // namespace extattn::kernels::fixed
