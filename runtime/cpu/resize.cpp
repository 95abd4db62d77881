#include "runtime/cpu/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "generators/plan/constants.h"
#include "runtime/common/view.h"

namespace extattn::runtime {
namespace {

using Source = Pixels<const std::uint8_t>;
using Result = Pixels<std::uint8_t>;

constexpr size_t kMaxImageSide = size_t{1} << 20;
constexpr size_t kMaxPixels = size_t{1} << 28;

// Lines that are turned together, and stay in cache.
constexpr size_t kStripLines = 16;

// Shrinking RGB by more than this, a sum across the lanes for each output costs less than turning.
constexpr size_t kMostShrinkingTurned = 32;

// Filtering a pixel takes about as long as this many multiply-adds.
constexpr size_t kWorkOfAPixel = 32;

double radius_of(Filter filter) {
  if (filter == Filter::box) return 0.5;
  if (filter == Filter::lanczos) return 3;
  return filter == Filter::bicubic ? 2 : 1;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double response(Filter filter, double offset) {
  if (filter == Filter::box) return offset > -0.5 && offset <= 0.5 ? 1 : 0;
  const double x = std::abs(offset);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - x;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  // Pillow's constants are floats.
  if (filter == Filter::hamming)
    return sinc(x) * (double{0.54F} + (double{0.46F} * std::cos(std::numbers::pi * x)));
  // The Catmull-Rom spline.
  return x < 1 ? (((1.5 * x) - 2.5) * x * x) + 1 : -0.5 * (((((x - 5) * x) + 8) * x) - 4);
}

// For each output along one axis: the first input that it reads, and the weights from there on.
struct Taps {
  size_t count = 0;
  Range read{};  // the inputs that any output reads. The starts count from the first of them
  Owned<std::int32_t> starts;
  Owned<std::int32_t> weights;

  // `count` is rounded up to a multiple of `group`, and each weight is stored `copies` times.
  Status init(Filter filter, size_t inputs, size_t all_outputs, Range wanted, size_t group,
              size_t copies) {
    const size_t outputs = wanted.size();
    count =
        round_up(std::min(inputs, Footprint(filter, inputs, all_outputs, 0).most_inputs()), group);
    EXTATTN_TRY(starts.assign(outputs));
    EXTATTN_TRY(weights.assign(outputs * count * copies));

    for (size_t output = 0; output < outputs; ++output) {
      const Footprint footprint(filter, inputs, all_outputs, wanted.begin + output);
      const Range used = footprint.inputs();

      // Near the far edge the window starts early, on zero weights, so as to end inside the image.
      const size_t start = std::min(used.begin, inputs - std::min(inputs, count));
      read = {output == 0 ? start : read.begin, std::min(start + count, inputs)};
      starts.data()[output] = static_cast<std::int32_t>(start - read.begin);
      for (size_t input = used.begin; input < used.end; ++input) {
        const double fixed_point = std::round(footprint.weight(input) * (1 << kFilterBits));
        std::fill_n(weights.data() + (((output * count) + input - start) * copies), copies,
                    static_cast<std::int32_t>(fixed_point));
      }
    }
    return EXTATTN_OK;
  }
};

// With the taps in the lanes. `from` is RGB, and as wide as the taps at least.
Status filter_lines(const Target& target, const Taps& taps, const Source& from, const Result& to,
                    const Team& team) {
  const Rows<const std::int32_t> weights{taps.weights.data(), taps.count * kColours};
  team.parallel_for(from.height, 1, [&](size_t, Range part) {
    target.filter_along_x(view(from.lines.from(part.begin), kColours, from.width, part.size()),
                          view(taps.starts.data(), to.width),
                          view(weights, kColours, taps.count, to.width),
                          view(to.lines.from(part.begin), kColours, to.width, part.size()));
  });
  return EXTATTN_OK;
}

// With lines in the lanes: a strip of them, at a word for each pixel, is turned and filtered along
// y.
Status filter_turned_lines(const Target& target, const Taps& taps, const Source& from,
                           const Result& to, const Team& team) {
  const size_t longest = spread_stride(std::max(from.width, to.width));
  const size_t strip = std::min(kStripLines, from.height);
  Owned<float> words;
  EXTATTN_TRY(words.assign(team.size() * 2 * strip * longest));
  const auto as_bytes = [](Rows<float> rows) {
    return Rows<std::uint8_t>{reinterpret_cast<std::uint8_t*>(rows.data),
                              rows.stride * sizeof(float)};
  };
  const Rows<const std::int32_t> weights{taps.weights.data(), taps.count};
  team.parallel_for(from.height, strip, [&](size_t worker, Range part) {
    float* const first = words.data() + (worker * 2 * strip * longest);
    float* const second = first + (strip * longest);
    part.in_steps(strip, [&](Range some) {
      const size_t lines = some.size();
      const size_t bytes = lines * sizeof(float);
      copy_as_rgb<sizeof(float)>(from.part(0, some.begin, from.width, lines),
                                 as_bytes({first, longest}));
      target.transpose(view(Rows<float>{first, longest}, from.width, lines),
                       view(Rows<float>{second, strip}, lines, from.width));
      target.filter_along_y(view(as_bytes({second, strip}), bytes, from.width),
                            view(taps.starts.data(), to.width), view(weights, taps.count, to.width),
                            view(as_bytes({first, strip}), bytes, to.width));
      target.transpose(view(Rows<float>{first, strip}, lines, to.width),
                       view(Rows<float>{second, longest}, to.width, lines));
      copy_as_rgb({as_bytes({second, longest}), to.width, lines, PixelFormat::rgbx},
                  to.lines.from(some.begin));
    });
  });
  return EXTATTN_OK;
}

Status filter_along_y(const Target& target, const Taps& taps, Source from, const Result& to,
                      const Team& team) {
  const size_t bytes = to.width * kColours;
  Owned<std::uint8_t> copy;
  if (from.format != PixelFormat::rgb) {
    EXTATTN_TRY(copy.assign(bytes * from.height));
    copy_as_rgb(from, {copy.data(), bytes});
    from.lines = {copy.data(), bytes};
  }
  const Rows<const std::int32_t> weights{taps.weights.data(), taps.count};
  team.parallel_for(to.height, 1, [&](size_t, Range part) {
    target.filter_along_y(view(from.lines, bytes, from.height),
                          view(taps.starts.data() + part.begin, part.size()),
                          view(weights.from(part.begin), taps.count, part.size()),
                          view(to.lines.from(part.begin), bytes, part.size()));
  });
  return EXTATTN_OK;
}

}  // namespace

Footprint::Footprint(Filter filter, size_t inputs, size_t outputs, size_t output)
    : filter_(filter) {
  const double scale = static_cast<double>(inputs) / static_cast<double>(outputs);
  centre_ = (static_cast<double>(output) + 0.5) * scale;
  // Shrinking widens the filter, which is what stops aliasing.
  widening_ = std::max(scale, 1.0);
  const double reach = radius_of(filter) * widening_;
  const auto nearest = [&](double at) {
    return static_cast<size_t>(std::clamp(at + 0.5, 0.0, static_cast<double>(inputs)));
  };
  inputs_ = {nearest(centre_ - reach), nearest(centre_ + reach)};
  double total = 0;
  for (size_t input = inputs_.begin; input < inputs_.end; ++input) total += weight(input);
  if (total != 0) total_ = total;
}

double Footprint::weight(size_t input) const {
  return response(filter_, (static_cast<double>(input) - centre_ + 0.5) * (1 / widening_)) / total_;
}

size_t Footprint::most_inputs() const {
  return static_cast<size_t>(std::ceil(2 * radius_of(filter_) * widening_)) + 1;
}

Status check_image_size(size_t width, size_t height) {
  if (width == 0 || height == 0) {
    return fail(EXTATTN_INVALID_ARGUMENT, "an image of %zu x %zu pixels is empty", width, height);
  }
  if (std::max(width, height) > kMaxImageSide || width * height > kMaxPixels) {
    return fail(EXTATTN_UNSUPPORTED,
                "%zu x %zu pixels is past the limit of %zu in all and %zu a side", width, height,
                kMaxPixels, kMaxImageSide);
  }
  return EXTATTN_OK;
}

Status resize(const Target& target, Filter filter, const Source& from, const Window& window,
              const Result& to, const Team& team) {
  EXTATTN_TRY(check_image_size(from.width, from.height));
  EXTATTN_TRY(check_image_size(to.width, to.height));
  if (from.width == window.whole_width && from.height == window.whole_height) {
    copy_as_rgb(from.part(window.left, window.top, to.width, to.height), to.lines);
    return EXTATTN_OK;
  }
  const Team workers = team.for_work(from.width * from.height * kWorkOfAPixel);
  Taps down;
  EXTATTN_TRY(down.init(filter, from.height, window.whole_height,
                        {window.top, window.top + to.height}, 1, 1));
  const auto columns = [&](Range some) {
    return from.part(some.begin, down.read.begin, some.size(), down.read.size());
  };
  const Range wanted{window.left, window.left + to.width};
  if (from.width == window.whole_width) {
    return filter_along_y(target, down, columns(wanted), to, workers);
  }
  // Into fewer pixels than a group of taps, one output's taps could be wider than the image.
  const bool turns = from.format != PixelFormat::rgb || window.whole_width < kFilterTapGroup ||
                     from.width <= kMostShrinkingTurned * window.whole_width;
  const auto filter_along_x = turns ? filter_turned_lines : filter_lines;
  Taps across;
  EXTATTN_TRY(across.init(filter, from.width, window.whole_width, wanted,
                          turns ? 1 : kFilterTapGroup, turns ? 1 : kColours));
  const Source read = columns(across.read);

  // The order shows in the rounding, so this is Pillow 13's: y first if it shrinks by over twice as
  // many pixels as x does.
  const auto lost = [](size_t before, size_t after) { return before - std::min(before, after); };
  const bool y_first =
      lost(from.height, window.whole_height) > 2 * lost(from.width, window.whole_width);
  const size_t width = y_first ? read.width : to.width;
  const size_t height = y_first ? to.height : read.height;
  Owned<std::uint8_t> between;
  EXTATTN_TRY(between.assign(width * height * kColours));
  const Rows<std::uint8_t> lines{between.data(), width * kColours};
  if (y_first) {
    EXTATTN_TRY(filter_along_y(target, down, read, {lines, width, height}, workers));
    return filter_along_x(target, across, {lines, width, height}, to, workers);
  }
  EXTATTN_TRY(filter_along_x(target, across, read, {lines, width, height}, workers));
  return filter_along_y(target, down, {lines, width, height}, to, workers);
}

}  // namespace extattn::runtime
