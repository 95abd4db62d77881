#include "runtime/cpu/convolution.h"

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/common/view.h"

namespace extattn::runtime {
namespace {

// The pixels that meet each strip of the filters before the next is loaded.
constexpr size_t kPixelsTogether = 3 * kTokenGroup;

// A pixel must be whole words. Failing that, bf16 will do if each line of each patch is.
extattn_precision precision_for(const Cpu& cpu, const ConvolutionShape& shape) {
  if (shape.in_channels % choose_products(*cpu.target, cpu.precision).group == 0)
    return cpu.precision;
  const bool are_even = (shape.kernel | shape.stride | shape.width) % 2 == 0;
  return are_even ? EXTATTN_BF16 : EXTATTN_F32;
}

}  // namespace

Status ConvolutionShape::check() const {
  for (const size_t size : {height, width, in_channels, out_channels, kernel, stride}) {
    EXTATTN_TRY(check_width("each size of a convolution", size));
  }
  if (padding >= kernel || kernel > padded(std::min(height, width))) {
    return fail(EXTATTN_INVALID_ARGUMENT,
                "a kernel of %zu with padding %zu does not fit an image of %zu x %zu", kernel,
                padding, width, height);
  }
  const size_t pixels = padded(height) * padded(width);
  if (saturating_multiply(pixels, in_channels) > kMaxTableIndex) {
    return fail(EXTATTN_UNSUPPORTED, "a convolution's input must hold at most %d values",
                kMaxTableIndex);
  }
  return EXTATTN_OK;
}

Status Convolution::init(const Cpu& cpu, const ConvolutionShape& shape, const float* weights,
                         const float* bias) {
  EXTATTN_TRY(shape.check());
  shape_ = shape;

  // The image is channels-last, so each filter must be too. A word of the image holds neighbours,
  // which a filter's words take from equal runs.
  const size_t taps = shape.kernel * shape.kernel;
  const size_t depth = taps * shape.in_channels;
  const Cpu narrowed{cpu.target, precision_for(cpu, shape)};
  const Linear::Uses uses{.may_pair = false};
  const size_t group = Linear(narrowed, shape.out_channels, depth, 1, uses).products().group;
  Owned<float> filters;
  EXTATTN_TRY(filters.assign(shape.out_channels * depth));
  for (size_t filter = 0; filter < shape.out_channels * depth; filter += depth) {
    for (size_t k = 0; k < depth; ++k) {
      const size_t at = (k % taps * shape.in_channels) + (k / taps);
      filters.data()[filter + (at % group * (depth / group)) + (at / group)] = weights[filter + k];
    }
  }
  EXTATTN_TRY(
      linear_.init(narrowed, {filters.data(), depth}, bias, shape.out_channels, depth, uses));

  if (linear_.is_narrow()) {
    const std::array<float, sizeof(Word)> zeros{};
    std::array<float, kTokenTerms> terms{};
    Word word = 0;
    quantise(zeros.data(), linear_.products().group, {&word, nullptr, terms.data()});
    zero_ = std::bit_cast<std::array<Half, 2>>(word)[0];
  }

  EXTATTN_TRY(corners_.assign(shape.out_pixels()));
  for (size_t pixel = 0; pixel < shape.out_pixels(); ++pixel) {
    const size_t top = pixel / shape.out_width() * shape.stride;
    const size_t left = pixel % shape.out_width() * shape.stride;
    corners_.data()[pixel] =
        static_cast<std::int32_t>((top * padded_line()) + (left * shape.in_channels)) /
        static_cast<std::int32_t>(linear_.products().group);
  }
  return EXTATTN_OK;
}

Convolution::Scratch Convolution::take_scratch(Arena& arena) const {
  const size_t group = linear_.products().group;
  const size_t values = shape_.height * shape_.width * shape_.in_channels;
  const size_t padded_values = shape_.padded(shape_.height) * padded_line();
  return {arena.take<Word>(linear_.is_narrow() ? 1 : 0, values / group).data,
          arena.take<Word>(shape_.padding > 0 ? 1 : 0, padded_values / group).data,
          arena.take(1, kTokenTerms).data};
}

size_t Convolution::workspace_bytes() const {
  Arena arena;
  take_scratch(arena);
  return arena.bytes();
}

void Convolution::quantise(const float* values, size_t count, const Scratch& scratch) const {
  linear_.products().quantise_image(view(values, count), view(scratch.terms, 2),
                                    view(scratch.quantised, count));
}

// Quantising comes first, so that there is less to copy.
Word* Convolution::prepare(const float* floats, const Scratch& scratch) const {
  Word* image = Operand::plain({floats}).words.data;
  if (linear_.is_narrow()) {
    quantise(floats, shape_.height * shape_.width * shape_.in_channels, scratch);
    image = scratch.quantised;
  }
  if (shape_.padding == 0) return image;
  const size_t pixel = shape_.in_channels * 2 / linear_.products().group;
  const Rows<const Half> from{reinterpret_cast<const Half*>(image), shape_.width * pixel};
  const Rows<Half> to{reinterpret_cast<Half*>(scratch.padded), shape_.padded(shape_.width) * pixel};
  Half* written = to.data;
  for (size_t y = 0; y < shape_.height; ++y) {
    Half* const start = to[y + shape_.padding] + (shape_.padding * pixel);
    std::fill(written, start, zero_);
    written = std::copy_n(from[y], from.stride, start);
  }
  std::fill(written, to[shape_.padded(shape_.height)], zero_);
  return scratch.padded;
}

void Convolution::run(const float* image, const Destination& to, void* workspace,
                      const Team& team) const {
  Arena arena(workspace);
  const Scratch scratch = take_scratch(arena);
  const size_t group = linear_.products().group;
  const Operand operand{{prepare(image, scratch), padded_line() / group}, {scratch.terms, 1}};
  const size_t pixels = shape_.out_pixels();
  team.for_work(pixels * linear_.outputs() * linear_.inputs() / group)
      .parallel_for(pixels, kMostTileRows, [&](size_t, Range part) {
        part.in_steps(kPixelsTogether, [&](Range block) {
          linear_.convolve({operand, shape_.kernel, corners_.data() + block.begin}, block.size(),
                           to.from(block.begin));
        });
      });
}

}  // namespace extattn::runtime
