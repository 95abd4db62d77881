#include "runtime/cpu/linear.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/common/view.h"
#include "runtime/cpu/activation.h"

namespace extattn::runtime {
namespace {

// More weights than this do not stay in a core's cache from one block of tokens to the next.
constexpr size_t kMostCachedWords = size_t{1} << 16;

// Of the kernel `rotate`.
constexpr size_t kRotatedParts = 8;

// Rotating a token costs the same whatever the outputs, and outliers are a trait of wide networks.
constexpr size_t kMostUnrotated = 128;

const Products& choose_for(const Cpu& cpu, size_t outputs, size_t inputs,
                           const Linear::Uses& uses) {
  if (cpu.precision == EXTATTN_INT8 && suits_int7(outputs, inputs, uses.least_input)) {
    if (const Products* const found = find_products(*cpu.target, Arithmetic::int7)) return *found;
  }
  const auto group_of = [&](Arithmetic arithmetic) -> size_t {
    const Products* const found = find_products(*cpu.target, arithmetic);
    if (found == nullptr || found->tiles.empty() || (!uses.may_pair && is_paired(arithmetic)))
      return 0;
    return found->group;
  };
  return *cpu.target->products[static_cast<size_t>(
      choose_arithmetic(static_cast<Arithmetic>(cpu.precision), outputs, inputs, group_of))];
}

// As generators/schedules/prefetch.h has it.
struct Walk {
  std::uintptr_t start;
  size_t stride;
  size_t last;
  std::uintptr_t gap;
  size_t lines;
};

// Each step of a product fetches two lines. A dense stretch is walked in order, which the
// hardware's prefetcher can follow too.
Walk walk_over(const Ahead& ahead, size_t steps) {
  const auto start = reinterpret_cast<std::uintptr_t>(ahead.start);
  const size_t bytes = ahead.floats * sizeof(float);
  if (ahead.rows > 1) {
    const size_t stride = ahead.stride * sizeof(float);
    const size_t half = divide_up(ahead.rows, 2);
    return {start, stride, (half - 1) * stride, half * stride, divide_up(bytes, kCacheLine) + 1};
  }
  const bool has_time = ahead.also != nullptr && bytes <= steps * kCacheLine;
  const size_t each = has_time ? bytes : bytes / 2;
  return {start, std::min(divide_up(each, steps), kCacheLine), each,
          has_time ? reinterpret_cast<std::uintptr_t>(ahead.also) - start : each, 1};
}

}  // namespace

Linear::Linear(const Cpu& cpu, size_t outputs, size_t inputs, size_t layers, Uses uses)
    : cpu_(cpu),
      products_(&choose_for(cpu, outputs, inputs, uses)),
      outputs_(outputs),
      inputs_(inputs),
      words_(divide_up(inputs, products_->group)),
      layers_(layers),
      vectors_(divide_up(round_up(outputs, kMostTileRows), cpu.target->lanes)),
      vectors_at_once_(
          std::clamp<size_t>(kFewFloats / (inputs * cpu.target->lanes), 1, kMostVectors)),
      uses_(uses) {}

bool Linear::is_tall() const { return uses_.is_cold || outputs_ * words_ > kMostCachedWords; }

bool Linear::rotates() const {
  return uses_.meets_outliers && uses_.least_input == kNoBound &&
         products_->arithmetic == Arithmetic::int8 && inputs_ % kRotatedParts == 0 &&
         std::min(inputs_, outputs_) > kMostUnrotated;
}

Rows<const float> Linear::rotate(Rows<const float> x, size_t rows, float* spare) const {
  if (!rotates()) return x;
  const size_t part = inputs_ / kRotatedParts;
  cpu_.target->rotate(view(x, part, kRotatedParts, rows),
                      view(Rows<float>{spare, inputs_}, part, kRotatedParts, rows));
  return {spare, inputs_};
}

void Linear::place(Arena& arena) {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const size_t vectors = layers_ * vectors_;
  floats_ = arena.take(is_plain() || uses_.keeps_floats ? vectors : 1, inputs_ * lanes);
  rotated_ = arena.take(rotates() ? lanes : size_t{0}, inputs_).data;
  weights_.words =
      is_plain() ? Operand::plain(floats_).words : arena.take<Word>(vectors, words_ * lanes);
  weights_.terms = arena.take(kWeightTerms, vectors * lanes);
}

void Linear::quantise_weights(Lanes<const float> block, size_t vector, size_t vectors) const {
  if (is_plain()) return;
  const Operand to = weights_.from(vector, cpu_.target->lanes);
  call_kernel(products_->quantise_weights, inputs_, vectors, block.vector_stride, to.words.stride,
              block.data, block.row_stride, nullptr, kNoBound, to.words.data, to.term(Term::scale),
              to.term(Term::offset), to.term(Term::size));
}

void Linear::fill(Tokens<const float> weights, const float* bias) {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const bool keeps = is_plain() || uses_.keeps_floats;
  std::fill_n(weights_.term(Term::bias), weights_.terms.stride, 0.0F);
  for (size_t index = 0; index < layers_; ++index) {
    const Linear one = layer(index);
    if (bias != nullptr)
      std::copy_n(bias + (index * outputs_), outputs_, one.weights_.term(Term::bias));
    // Whole vectors that are not kept need no copy.
    const size_t direct = !keeps && weights.channels_first ? outputs_ / lanes : 0;
    Range{0, direct}.in_steps(vectors_at_once_, [&](Range some) {
      const Rows<const float> columns = weights.from(some.begin * lanes, index * inputs_).rows;
      one.quantise_weights({columns.data, columns.stride, lanes}, some.begin, some.size());
    });
    Range{direct * lanes, outputs_}.in_steps(
        keeps ? vectors_at_once_ * lanes : lanes, [&](Range rows) {
          const Block block = keeps ? one.floats_.from(rows.begin / lanes) : floats_;
          if (weights.channels_first) {
            const Rows<const float> columns = weights.from(rows.begin, index * inputs_).rows;
            // The lanes past the last output must hold something that is quick to multiply.
            if (rows.size() % lanes != 0)
              std::fill_n(block[rows.size() / lanes], block.stride, 0.0F);
            copy_lanes(*cpu_.target, {columns.data, columns.stride, lanes},
                       {block.data, lanes, block.stride}, inputs_, rows.size(), kAllLive.data());
          } else {
            gather(
                *cpu_.target,
                rotate(weights.from((index * outputs_) + rows.begin).rows, rows.size(), rotated_),
                inputs_, rows.size(), block);
          }
          one.quantise_weights({block.data, lanes, block.stride}, rows.begin / lanes,
                               divide_up(rows.size(), lanes));
        });
  }
}

Linear Linear::layer(size_t index, size_t outputs) const {
  Linear one = *this;
  one.outputs_ = outputs;
  if (is_plain() || uses_.keeps_floats) one.floats_ = floats_.from(index * vectors_);
  one.weights_ = weights_.from(index * vectors_, cpu_.target->lanes);
  return one;
}

Linear Linear::plain() const {
  Linear same = *this;
  same.products_ = &plain_products(*cpu_.target);
  same.words_ = inputs_;
  same.weights_.words = Operand::plain(floats_).words;
  return same;
}

Linear Linear::with_fewer_inputs(size_t kept, size_t period, Arena& arena) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const size_t vectors = layers_ * vectors_;
  const size_t parts = inputs_ / period;
  Linear fewer(cpu_, outputs_, parts * kept, layers_, uses_);
  // One part is already dense.
  fewer.floats_ = parts == 1 ? floats_ : arena.take(vectors, fewer.inputs_ * lanes);
  const Rows<Word> words = arena.take<Word>(vectors, fewer.inputs_ * lanes);
  fewer.weights_ = {fewer.is_plain() ? Operand::plain(fewer.floats_).words
                                     : Rows<Word>{words.data, fewer.words_ * lanes},
                    arena.take(kWeightTerms, vectors * lanes)};
  if (words.data == nullptr) return fewer;
  std::copy_n(term(Term::bias), vectors * lanes, fewer.weights_.term(Term::bias));
  Range{0, vectors}.in_steps(fewer.vectors_at_once_, [&](Range some) {
    for (size_t i = some.begin * parts; parts > 1 && i < some.end * parts; ++i) {
      std::copy_n(floats_.data + (i * period * lanes), kept * lanes,
                  fewer.floats_.data + (i * kept * lanes));
    }
    fewer.quantise_weights({fewer.floats_[some.begin], lanes, fewer.floats_.stride}, some.begin,
                           some.size());
  });
  return fewer;
}

Operand Linear::quantise(Rows<const float> block, size_t vectors, const Operand& room,
                         const float* column_sizes) const {
  if (is_plain()) return Operand::plain(block);
  const PowerOfTwo lanes = cpu_.target->lanes;
  const Operand made = room.with(words_ * lanes);
  Range{0, vectors}.in_steps(vectors_at_once_, [&](Range some) {
    const Operand to = made.from(some.begin, lanes);
    call_kernel(products_->quantise_tokens, inputs_, some.size(), block.stride, to.words.stride,
                block[some.begin], 0, column_sizes != nullptr ? column_sizes : block.data,
                uses_.least_input, to.words.data, to.term(Term::scale), to.term(Term::offset),
                to.term(Term::size));
  });
  return made;
}

Operand Linear::quantise_rows(Rows<const float> x, size_t tokens, const Operand& room,
                              const float* column_sizes) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const Operand made = room.with(words_ * lanes);
  Range{0, tokens}.in_steps(vectors_at_once_ * lanes, [&](Range some) {
    const Operand to = made.from(some.begin / lanes, lanes);
    call_kernel(products_->quantise_rows, inputs_, divide_up(some.size(), lanes), x.stride,
                to.words.stride, x[some.begin], some.size(),
                column_sizes != nullptr ? column_sizes : x.data, uses_.least_input, to.words.data,
                to.term(Term::scale), to.term(Term::offset), to.term(Term::size));
  });
  return made;
}

template <typename Kernel, typename... More>
void Linear::multiply(Kernel kernel, size_t rows, size_t vectors, size_t words, Rows<Word> across,
                      const Operand& tokens, const Operand& weights, const More&... more) const {
  call_kernel(kernel, rows, vectors, words, across.data, across.stride * products_->group,
              tokens.terms.data, tokens.terms.stride, weights.terms.data, weights.terms.stride,
              tokens.centre, more...);
}

void Linear::multiply_blocks(decltype(TileKernels::linear_to_rows) kernel, Tile tile, size_t rows,
                             size_t vectors, bool tokens_are_across, const Operand& tokens,
                             const Operand& weights, const Lanes<float>& y,
                             const Destination& epilogue, const Ahead& ahead) const {
  const Rows<Word> down = (tokens_are_across ? weights : tokens).words;
  const size_t steps = divide_up(rows, tile.rows) * vectors * words_ /
                       (size_t{is_paired(products_->arithmetic) ? 3U : 1U} * tile.vectors);
  const Walk walk =
      walk_over(ahead.start != nullptr ? ahead : Ahead{reinterpret_cast<float*>(down.data)}, steps);
  multiply(kernel, rows, vectors, words_, (tokens_are_across ? tokens : weights).words, tokens,
           weights, y.row_stride, y.vector_stride, epilogue.residual, epilogue.residual != nullptr,
           epilogue.activation, down.data, down.stride * products_->group, walk.start, walk.stride,
           walk.last, walk.gap, walk.lines, y.data);
}

void Linear::to_block(const Operand& x, size_t vectors, const Lanes<float>& y,
                      const Ahead& ahead) const {
  for_each_tile(
      products_->tiles, 0, vectors, [&](const TileKernels& each, size_t first, size_t count) {
        multiply_blocks(each.linear_to_block, each.tile, outputs_, count, true,
                        x.from(first, cpu_.target->lanes), weights_,
                        {y.data + (first * y.vector_stride), y.row_stride, y.vector_stride}, {},
                        ahead.part(first, count, vectors));
      });
}

// Calls multiply(TileKernels, Range of rows, Range of vectors, Destination). Kernels write whole
// vectors, so a last one that is not whole goes through a buffer.
template <typename Multiply>
void Linear::for_each_strip(const Destination& to, size_t rows, size_t first_output,
                            const Multiply& multiply) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const size_t whole = outputs_ / lanes;
  for_each_tile(products_->tiles, first_output / lanes, whole,
                [&](const TileKernels& each, size_t first, size_t count) {
                  multiply(each, Range{0, rows}, Range{first, first + count},
                           to.from(0, first * lanes));
                });
  if (outputs_ % lanes == 0) return;
  alignas(kCacheLine) std::array<float, kShortRows * kTokenGroup> buffer;
  Range{0, rows}.in_steps(kShortRows, [&](Range some) {
    const Destination last = to.from(some.begin, whole * lanes);
    if (last.residual != nullptr) {
      copy_lanes(*cpu_.target, {last.residual, last.y.stride, 0}, {buffer.data(), lanes, 0},
                 some.size(), outputs_ % lanes, kAllLive.data());
    }
    multiply(products_->tiles.back(), some, Range{whole, whole + 1},
             Destination{{buffer.data(), lanes},
                         last.residual != nullptr ? buffer.data() : nullptr,
                         last.activation});
    copy_lanes(*cpu_.target, {buffer.data(), lanes, 0}, {last.y.data, last.y.stride, 0},
               some.size(), outputs_ % lanes, kAllLive.data());
  });
}

size_t Linear::multiply_one_row(const Operand& x, const Destination& to,
                                size_t first_output) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const size_t first = first_output / lanes;
  const size_t whole = (outputs_ / lanes) - first;
  const size_t width = kTileOfOneRow.vectors;
  // As in for_each_tile, one vector is not left alone: LLVM rounds that tile's GELU differently.
  const size_t vectors = (whole - std::min(whole, whole % width == 1 ? width : 0)) / width * width;
  if (products_->linear_of_one_row == nullptr || vectors == 0) return first_output;
  const Destination own = to.from(0, first * lanes);
  multiply_blocks(products_->linear_of_one_row, kTileOfOneRow, 1, vectors, false, x,
                  weights_.from(first, lanes), {own.y.data, own.y.stride, lanes}, own, {});
  return (first + vectors) * lanes;
}

// A strip of large weights meets all the tokens while the next is fetched, so main memory is read
// once and never waited for.
void Linear::to_rows(const Operand& x, size_t tokens, const Destination& to, const Ahead& ahead,
                     size_t first_output) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const auto multiply_strip = [&](const TileKernels& each, Range rows, Range vectors,
                                  const Destination& strip) {
    vectors.in_steps(is_tall() ? each.tile.vectors : vectors.size(), [&](Range some) {
      const Destination own = strip.from(0, (some.begin - vectors.begin) * lanes);
      const Ahead next_weights{reinterpret_cast<float*>(weights_.words[some.end]),
                               some.size() * weights_.words.stride};
      multiply_blocks(each.linear_to_rows, each.tile, rows.size(), some.size(), false,
                      x.from(rows.begin / lanes, lanes), weights_.from(some.begin, lanes),
                      {own.y.data, own.y.stride, lanes}, own,
                      is_tall() ? next_weights : ahead.part(some.begin, some.size(), vectors_));
    });
  };
  write_activated(*cpu_.target, to, tokens, outputs_, [&](const Destination& y) {
    const size_t left = tokens == 1 ? multiply_one_row(x, y, first_output) : first_output;
    for_each_strip(y, tokens, left, multiply_strip);
  });
}

void Linear::convolve(const Patches& x, size_t pixels, const Destination& to) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const auto multiply_strip = [&](const TileKernels& each, Range rows, Range vectors,
                                  const Destination& strip) {
    const Operand weights = weights_.from(vectors.begin, lanes);
    multiply(each.convolution, rows.size(), vectors.size(), words_ / x.lines, weights.words,
             x.image, weights, strip.y.stride, lanes, strip.residual, strip.residual != nullptr,
             strip.activation, x.image.words.data, x.image.words.stride, x.lines,
             x.corners + rows.begin, strip.y.data);
  };
  write_activated(*cpu_.target, to, pixels, outputs_,
                  [&](const Destination& y) { for_each_strip(y, pixels, 0, multiply_strip); });
}

size_t Linear::scratch_floats(size_t inputs, size_t tokens) {
  Arena arena;
  arena.take(2 * kTokenGroup, inputs);
  Operand::take(arena, std::min(tokens, kTallRows), inputs, kTokenGroup);
  return divide_up(arena.bytes(), sizeof(float));
}

void Linear::run(Rows<const float> x, const Destination& to, size_t tokens, float* scratch,
                 size_t first_output, SizeLimit limit) const {
  if (limit.column_sizes == nullptr || limit.limit > 0) {
    run_within(limit, x, to, tokens, scratch, first_output);
  } else {
    plain().run_within({}, x, to, tokens, scratch, first_output);
  }
}

void Linear::run_within(SizeLimit limit, Rows<const float> x, const Destination& to, size_t tokens,
                        float* scratch, size_t first_output) const {
  const PowerOfTwo lanes = cpu_.target->lanes;
  const size_t step = std::min(tokens, is_tall() ? tall_step(tokens) : kShortRows);
  Arena arena(scratch);
  const Rows<float> spare = arena.take(2, kTokenGroup * inputs_);
  const Block gathered{spare[0], inputs_ * lanes};
  Operand operand = Operand::take(arena, step, inputs_, lanes);
  operand.words.stride = words_ * lanes;
  Range{0, tokens}.in_steps(step, [&](Range block) {
    block.in_steps(kTokenGroup, [&](Range group) {
      const Operand room = operand.from((group.begin - block.begin) / lanes, lanes);
      const Rows<const float> rows = rotate(x.from(group.begin), group.size(), spare[1]);
      if (takes_rows()) {
        static_cast<void>(quantise_rows(rows, group.size(), room, limit.column_sizes));
      } else if (is_plain()) {
        gather(*cpu_.target, rows, inputs_, group.size(),
               {reinterpret_cast<float*>(room.words.data), room.words.stride});
      } else {
        gather(*cpu_.target, rows, inputs_, group.size(), gathered);
        static_cast<void>(
            quantise(gathered, divide_up(group.size(), lanes), room, limit.column_sizes));
      }
    });
    const auto multiply_tokens = [&](size_t first, size_t end) {
      if (first >= end) return;
      to_rows(operand.from(first / lanes, lanes), end - first, to.from(block.begin + first),
              {x[block.end], block.size() * inputs_}, first_output);
    };
    // A residual may be y, so no token is done twice.
    size_t done = 0;
    Range{0, limit.column_sizes != nullptr ? block.size() : 0}.in_steps(
        kTokenGroup, [&](Range group) {
          const float* const sizes = operand.term(Term::size);
          if (std::all_of(sizes + group.begin, sizes + group.end,
                          [&](float size) { return size <= limit.limit; })) {
            return;
          }
          multiply_tokens(std::exchange(done, group.end), group.begin);
          gather(*cpu_.target, x.from(block.begin + group.begin), inputs_, group.size(), gathered);
          plain().to_rows(Operand::plain(gathered), group.size(),
                          to.from(block.begin + group.begin), {}, first_output);
        });
    multiply_tokens(done, block.size());
  });
}

Status OwnedLinear::init(const Cpu& cpu, Rows<const float> weights, const float* bias,
                         size_t outputs, size_t inputs, Uses uses) {
  EXTATTN_TRY(check_width("a layer's inputs", inputs));
  EXTATTN_TRY(check_width("a layer's outputs", outputs));
  static_cast<Linear&>(*this) = {cpu, outputs, inputs, 1, uses};
  EXTATTN_TRY(allocate_for(memory_, [&](Arena& arena) { place(arena); }));
  fill({weights}, bias);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
