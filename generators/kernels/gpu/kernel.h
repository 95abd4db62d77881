// A GPU kernel covers a batch. Its buffers may have any strides, and an optional one is read only
// where its flag says that it is there.
#pragma once

#include "generators/kernels/kernel.h"
#include "generators/schedules/cuda.h"

namespace extattn::kernels::gpu {

using algorithm::define;
using algorithm::depth;
using algorithm::head;
using algorithm::only_if;
using algorithm::sample;
using algorithm::segment;
using algorithm::Storage;
using algorithm::value;
using algorithm::with_axes;
using Flag = GeneratorInput<bool>;
using ElementType =
    GeneratorInput<int32_t>;  // an extattn_type, of a buffer that is declared as f32

// For a block that has more columns than are left.
template <int Dimensions>
Func repeat_last_column(const In<Dimensions>& buffer) {
  algorithm::Vars axes{column, row, sample};
  axes.resize(Dimensions);
  return define("inside", axes,
                algorithm::value_at(with_axes(buffer, axes), column,
                                    Halide::min(column, buffer.width() - 1)));
}

class StorageParam : public Halide::GeneratorParam<Storage> {
 public:
  explicit StorageParam(const std::string& name)
      : GeneratorParam(name, Storage::dense_in_depth,
                       {{"dense_across", Storage::dense_across},
                        {"dense_in_depth", Storage::dense_in_depth},
                        {"aligned_across", Storage::aligned_across},
                        {"aligned_in_depth", Storage::aligned_in_depth}}) {}
};

template <typename Derived>
class GpuKernel : public Halide::Generator<Derived> {
 public:
  Halide::GeneratorParam<int> tile_tokens{"tile_tokens", 1};
  Halide::GeneratorParam<int> tile_features{"tile_features", 1};
  Halide::GeneratorParam<int> tile_depth{"tile_depth", 1};

 protected:
  // Call it when the outputs are defined.
  schedules::Cuda cuda() {
    return {this->get_pipeline(), this->get_target(), {tile_tokens, tile_features, tile_depth}};
  }

  [[nodiscard]] algorithm::Exponential exponential() const {
    return schedules::Cuda::exponential(this->get_target());
  }

  // Every axis but the first steps by whole vectors.
  template <typename Buffer>
  static void align_rows(Buffer& buffer) {
    buffer.set_host_alignment(16);
    for (int axis = 1; axis < buffer.dimensions(); ++axis) {
      buffer.dim(axis).set_stride(buffer.dim(axis).stride() / 4 * 4);
    }
  }

  // For a (token, channel, ...) buffer.
  template <typename Buffer>
  static void make_channels_dense(Buffer& buffer) {
    buffer.dim(0).set_stride(Expr()).dim(1).set_stride(1);
  }

  template <typename... Buffers>
  static void allow_any_strides(Buffers&... buffers) {
    (buffers.dim(0).set_stride(Expr()), ...);
  }

  // How many slots a sample uses. The CPU cannot check the number, so it is clamped here.
  static Expr slots_in_use(const Expr& is_chosen, const In<1, int64_t>& chosen, const Expr& slots) {
    return only_if(is_chosen, Halide::cast<int>(Halide::clamp(chosen(sample), 1, slots)), slots);
  }

  static Expr is_live(const Expr& is_masked, const In<2, uint8_t>& mask, const Expr& token) {
    return only_if(is_masked && token < mask.width(), mask(token, sample) != 0,
                   token < mask.width());
  }
};

}  // namespace extattn::kernels::gpu
