// What a CPU's kernels share.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "generators/kernels/kernel.h"
#include "generators/schedules/cpu.h"
#include "generators/schedules/pointers.h"

namespace extattn::kernels {

using algorithm::define;
using algorithm::kBlock;
using algorithm::value;
using algorithm::vector;

using Count = GeneratorInput<int32_t>;

// In the kernel's type of number.
template <int Dimensions>
using Words = In<Dimensions, void>;

template <typename Derived>
class Kernel : public Halide::Generator<Derived> {
 public:
  Halide::GeneratorParam<std::string> numbers{"numbers", "f32"};
  Halide::GeneratorParam<int> tile_rows{"tile_rows", 1};
  Halide::GeneratorParam<int> tile_vectors{"tile_vectors", 1};

 protected:
  [[nodiscard]] int lanes() const { return this->template natural_vector_size<float>(); }
  [[nodiscard]] Tile tile() const { return {tile_rows, tile_vectors}; }

  [[nodiscard]] std::unique_ptr<schedules::CpuSchedule> target_schedule() const {
    return schedules::for_target(this->get_target(), tile());
  }

  template <typename Stages>
  void place(Stages& stages) {
    target_schedule()->apply(stages);
    target_schedule()->finish(this->get_pipeline());
  }

  template <typename Buffer>
  static void make_dense(Buffer& buffer, int width) {
    buffer.dim(0).set_extent(width).dim(1).set_stride(width);
  }

  [[nodiscard]] algorithm::Numbers number_type() const {
    const std::map<std::string, algorithm::Numbers> all{
        {"f32", {Halide::Float(32), Halide::Float(32)}},
        {"paired", {Halide::Float(32), Halide::Float(32), true}},
        {"paired_i16", {Halide::Int(16), Halide::Int(16), true}},
        {"bf16", {Halide::BFloat(16), Halide::BFloat(16)}},
        {"u8_i8", {Halide::UInt(8), Halide::Int(8)}},
        {"u7_i8", {Halide::UInt(8), Halide::Int(8), false, true}},
        {"i8", {Halide::Int(8), Halide::Int(8)}},
        {"i16", {Halide::Int(16), Halide::Int(16)}}};
    return all.at(numbers.value());
  }
};

// A kernel on blocks. It takes plain pointers, and its other arguments give their shapes.
template <typename Derived>
class BlockKernel : public Kernel<Derived> {
 public:
  Count rows{"rows"};
  Count vectors{"vectors"};  // at most kMostVectors, unless it is a product

 protected:
  [[nodiscard]] schedules::Blocks blocks() const { return schedules::Blocks(this->get_target()); }

  struct Dimension {
    Expr extent;
    Expr stride;
  };

  template <typename Buffer>
  static void lay_out(Buffer& buffer, const std::vector<Dimension>& dimensions) {
    for (int axis = 0; axis < buffer.dimensions(); ++axis)
      buffer.dim(axis).set_bounds(0, dimensions[axis].extent).set_stride(dimensions[axis].stride);
  }

  // Each vector's rows are dense, and vectors are `stride` apart.
  template <typename Buffer>
  void as_block(Buffer& buffer, const Expr& stride, const Expr& height) {
    lay_out(buffer, {{this->lanes(), 1}, {height, this->lanes()}, {vectors, stride}});
  }

  template <typename... Buffers>
  void for_each_token(Buffers&... buffers) {
    (lay_out(buffers, {{this->lanes(), 1}, {vectors, this->lanes()}}), ...);
  }

  // Their memory is padded to whole vectors.
  template <typename... Buffers>
  void for_each_row(Buffers&... buffers) {
    (lay_out(buffers, {{rows, 1}}), ...);
  }

  void finish() {
    this->target_schedule()->finish(this->get_pipeline());
    this->get_pipeline().add_custom_lowering_pass(new schedules::PlainPointers);
  }
};

}  // namespace extattn::kernels
