#include "runtime/cpu/convolution.h"

#include <algorithm>
#include <cmath>

#include "runtime/common/view.h"

namespace extattn::runtime {
namespace {

// A ViT's patches are a small part of its work and the source of every token, so they keep 16 bits.
Cpu with_precision_for(const Cpu& cpu, const ConvolutionShape& shape) {
  return shape.kernel == shape.stride && shape.in_channels == kColours ? at_least_16_bits(cpu)
                                                                       : cpu;
}

}  // namespace

Status Convolution::init(const Cpu& cpu, const ConvolutionShape& shape, size_t pixel_stride,
                         const float* weights, const float* bias, float least_input) {
  EXTATTN_TRY(shape.check());
  shape_ = shape;
  pixel_stride_ = pixel_stride;

  // Each line of a patch would have to be whole steps of int7.
  const Linear::Uses uses{
      .may_pair = false,
      .least_input = shape.in_channels % kInt7Step == 0 ? least_input : kNoBound};
  const Linear product(with_precision_for(cpu, shape), shape.out_channels,
                       shape.kernel * shape.kernel * shape.in_channels, 1, uses);
  const Cpu narrowed{cpu.target,
                     static_cast<extattn_precision>(precision_of(product.products().arithmetic))};

  // The image is channels-last, so each filter must be too, with zeros that make each of its lines
  // whole words. A word of the image holds neighbours, which a filter's words take from equal runs.
  const PowerOfTwo group = product.products().group;
  const size_t line = round_up(shape.kernel * shape.in_channels, group);
  const size_t depth = shape.kernel * line;
  Owned<float> filters;
  EXTATTN_TRY(filters.assign(shape.out_channels * depth));
  for (size_t filter = 0; filter < shape.out_channels * depth; filter += depth) {
    for (size_t channel = 0; channel < shape.in_channels; ++channel) {
      for (size_t y = 0; y < shape.kernel; ++y) {
        for (size_t x = 0; x < shape.kernel; ++x) {
          const size_t at = (y * line) + (x * shape.in_channels) + channel;
          filters.data()[filter + (at % group * (depth / group)) + (at / group)] = *weights++;
        }
      }
    }
  }
  EXTATTN_TRY(
      linear_.init(narrowed, {filters.data(), depth}, bias, shape.out_channels, depth, uses));

  EXTATTN_TRY(corners_.assign(shape.out_pixels()));
  for (size_t pixel = 0; pixel < shape.out_pixels(); ++pixel) {
    const size_t top = pixel / shape.out_width() * shape.stride;
    const size_t left = pixel % shape.out_width() * shape.stride;
    corners_.data()[pixel] =
        static_cast<std::int32_t>((top * padded_line()) + (left * shape.in_channels));
  }
  return EXTATTN_OK;
}

// The last line of the last patch may read on to the end of a word.
Convolution::Scratch Convolution::take_scratch(Arena& arena) const {
  const size_t group = linear_.products().group;
  const size_t padded_values = shape_.padded(shape_.height) * padded_line();
  return {arena.take(pixel_stride_ != shape_.in_channels ? 1 : 0, values()).data,
          arena.take<Word>(linear_.is_narrow() ? 1 : 0, (values() / group) + 2).data,
          arena.take<Word>(shape_.padding > 0 ? 1 : 0, (padded_values / group) + 2).data,
          arena.take(1, kTokenTerms).data};
}

size_t Convolution::workspace_bytes() const {
  Arena arena;
  take_scratch(arena);
  return arena.bytes();
}

// Quantising comes before padding, so that there is less to copy.
template <typename Value>
Word* Convolution::prepare(const float* floats, const Scratch& scratch) const {
  const size_t spare = linear_.products().group - 1;
  Value zero = 0;
  if (const size_t channels = shape_.in_channels; pixel_stride_ != channels) {
    for (size_t pixel = 0; pixel < shape_.height * shape_.width; ++pixel)
      std::copy_n(floats + (pixel * pixel_stride_), channels, scratch.dense + (pixel * channels));
    floats = scratch.dense;
  }
  Word* image = Operand::plain({floats}).words.data;
  if (linear_.is_narrow()) {
    linear_.products().quantise_image(view(floats, values()), linear_.least_input(),
                                      view(scratch.terms, kTokenTerms),
                                      view(scratch.quantised, values()));
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only an arena that measures gives null.
    zero = static_cast<Value>(std::lrint(scratch.terms[kTokenTerms - 1]));
    image = scratch.quantised;
    std::fill_n(Rows<Value>{reinterpret_cast<Value*>(image), values()}[1], spare, zero);
  }
  if (shape_.padding == 0) return image;
  const Rows<const Value> from{reinterpret_cast<const Value*>(image),
                               shape_.width * shape_.in_channels};
  const Rows<Value> to{reinterpret_cast<Value*>(scratch.padded), padded_line()};
  Value* written = to.data;
  for (size_t y = 0; y < shape_.height; ++y) {
    Value* const start = to[y + shape_.padding] + (shape_.padding * shape_.in_channels);
    std::fill(written, start, zero);
    written = std::copy_n(from[y], from.stride, start);
  }
  std::fill(written, to[shape_.padded(shape_.height)] + spare, zero);
  return scratch.padded;
}

void Convolution::run(const float* image, const Destination& to, void* workspace,
                      const Team& team) const {
  Arena arena(workspace);
  const Scratch scratch = take_scratch(arena);
  const size_t group = linear_.products().group;
  auto prepare_in_values = &Convolution::prepare<Word>;
  if (group == 2) prepare_in_values = &Convolution::prepare<std::uint16_t>;
  if (group == 4) prepare_in_values = &Convolution::prepare<std::uint8_t>;
  const Operand operand{{(this->*prepare_in_values)(image, scratch), padded_line()},
                        {scratch.terms, 1}};
  const size_t pixels = shape_.out_pixels();
  team.for_work(pixels * linear_.outputs() * linear_.words())
      .parallel_for(pixels, kMostTileRows, [&](size_t, Range part) {
        // These meet each strip of the filters before the next is loaded.
        const size_t step =
            linear_.is_tall() ? tall_step(part.size()) : rows_in_place(linear_.words());
        part.in_steps(step, [&](Range block) {
          linear_.convolve({operand, shape_.kernel, corners_.data() + block.begin}, block.size(),
                           to.from(block.begin));
        });
      });
}

}  // namespace extattn::runtime
