#include "runtime/operators/linear.h"

#include <algorithm>

namespace extattn::runtime {
namespace {

constexpr size_t kWordsInLine = kCacheLine / sizeof(Word);
constexpr size_t kTokenTerms = static_cast<size_t>(TokenTerm::count);

// More weights than this do not stay in a core's cache from one block of rows to the next.
constexpr size_t kMostCachedWords = size_t{1} << 16;

// Few enough to stay in the first cache between the passes over them, and whole vectors of terms.
constexpr size_t kFewRows = 16;

// Of the kernel `rotate`.
constexpr size_t kRotatedParts = 8;

// Rotating a token costs the same whatever the outputs, and outliers are a trait of wide networks.
constexpr size_t kMostUnrotated = 128;

constexpr size_t kTallTermsStride = round_up(kTallRows, kChunkTokens);

// At two bytes a value, and with room for a tile to read on into.
size_t floats_for_a_narrow_row(size_t inputs) {
  return round_up(divide_up(inputs, 2), kWordsInLine) + 1;
}

}  // namespace

// The terms, then a chunk of tokens.
size_t narrowing_floats(extattn_precision precision, size_t inputs) {
  if (precision == EXTATTN_F32) return 0;
  return (kTokenTerms + floats_for_a_narrow_row(inputs)) * kChunkTokens;
}

// The terms, a few rotated tokens, then all the narrow ones.
size_t tall_floats(extattn_precision precision, size_t inputs) {
  if (precision == EXTATTN_F32) return 0;
  return (kTokenTerms * kTallTermsStride) + (kFewRows * inputs) +
         (floats_for_a_narrow_row(inputs) * kTallRows);
}

Linear::Linear(const Target& target, extattn_precision precision, size_t outputs, size_t inputs,
               size_t layers)
    : target_(&target),
      products_(&choose_products(target, precision, outputs, inputs)),
      tile_(&choose_tile(*products_, outputs)),
      outputs_(outputs),
      inputs_(inputs),
      words_(divide_up(inputs, products_->group)),
      layers_(layers),
      panel_count_(divide_up(outputs, tile_->columns)),
      panels_{nullptr, tile_->columns * words_} {}

size_t Linear::narrow_stride() const { return round_up(words_, kWordsInLine); }

bool Linear::is_tall() const { return packed_words() > kMostCachedWords || rotates(); }

bool Linear::rotates() const {
  return uses_.meets_outliers && products_ == target_->products[EXTATTN_INT8] &&
         inputs_ % kRotatedParts == 0 && std::min(inputs_, outputs_) > kMostUnrotated;
}

Rows<const float> Linear::rotate(Rows<const float> x, size_t rows, float* spare) const {
  if (!rotates()) return x;
  const size_t part = inputs_ / kRotatedParts;
  target_->rotate(view(x, part, kRotatedParts, rows),
                  view(Rows<float>{spare, inputs_}, part, kRotatedParts, rows));
  return {spare, inputs_};
}

View<2> Linear::as_values(Rows<Word> words, size_t rows) const {
  const size_t group = products_->group;
  for (size_t row = 0; row < rows && inputs_ % group != 0; ++row) words[row][words_ - 1] = 0;
  return view(Rows<Word>{words.data, words.stride * group}, inputs_, rows);
}

void Linear::place(Arena& arena, Uses uses) {
  uses_ = uses;
  panels_ = arena.take(uses.tokens_in_rows ? layers_ * panel_count_ : 0, panels_.stride);
  terms_ = arena.take(layers_ * kFeatureTerms, panel_count_ * tile_->columns);
  const size_t rows = uses.tokens_in_lanes ? layers_ * outputs_ : tile_->columns;
  narrow_rows_ = arena.take(is_narrow() ? rows : 0, narrow_stride()).data;
  rotated_rows_ = arena.take(rotates() ? kFewRows : 0, inputs_).data;
}

void Linear::fill(const Matrices& weights, const float* bias, size_t biased_layers) {
  rows_ =
      is_narrow() ? Matrices{narrow_rows_, narrow_stride(), outputs_ * narrow_stride()} : weights;
  const size_t width = tile_->columns;
  for (size_t index = 0; index < layers_; ++index) {
    const Linear one = layer(index);
    float* const own_bias = one.term(FeatureTerm::bias);
    if (bias != nullptr && index < biased_layers) {
      std::copy_n(bias + (index * outputs_), outputs_, own_bias);
    } else {
      std::fill_n(own_bias, outputs_, 0.0F);
    }
    const Rows<const float> given{weights.data + (index * weights.layer_stride),
                                  weights.row_stride};
    Range{0, outputs_}.in_steps(width, [&](Range rows) {
      const Rows<Word> to = one.panel(rows.begin / width);
      if (!is_narrow()) {
        if (uses_.tokens_in_rows)
          target_->pack(view(given.from(rows.begin), inputs_, rows.size()), 1.0F,
                        view(to, width, inputs_));
        return;
      }
      const size_t kept_at = uses_.tokens_in_lanes ? (index * outputs_) + rows.begin : 0;
      const Rows<Word> words = Rows<Word>{narrow_rows_, narrow_stride()}.from(kept_at);
      rows.in_steps(kFewRows, [&](Range few) {
        const size_t count = few.size();
        products_->narrow_weights(
            view(rotate(given.from(few.begin), count, rotated_rows_), inputs_, count), 0,
            view(one.term(FeatureTerm::step) + few.begin, count),
            view(one.term(FeatureTerm::sum) + few.begin, count),
            as_values(words.from(few.begin - rows.begin), count));
        float* const lost = one.term(FeatureTerm::lost_sum) + few.begin;
        if (uses_.reads_attention) {
          products_->lost_sums(view(given.from(few.begin), inputs_, count),
                               view(one.term(FeatureTerm::sum) + few.begin, count),
                               view(lost, count));
        } else {
          std::fill_n(lost, count, 0.0F);
        }
      });
      if (uses_.tokens_in_rows)
        target_->transpose(view(words, words_, rows.size()), view(to, width, words_));
    });
  }
}

Linear Linear::layer(size_t index) const {
  Linear one = with_panels(panels_[uses_.tokens_in_rows ? index * panel_count_ : 0]);
  one.terms_ = terms_.from(index * kFeatureTerms);
  if (uses_.tokens_in_lanes) one.rows_.data += index * rows_.layer_stride;
  return one;
}

Linear Linear::with_panels(Word* panels) const {
  Linear other = *this;
  other.panels_.data = panels;
  return other;
}

Linear Linear::for_outputs(Range outputs) const {
  Linear part = *this;
  part.outputs_ = outputs.size();
  part.terms_ = terms_.from(0, outputs.begin);
  part.rows_.data += outputs.begin * rows_.row_stride;
  return part;
}

Tokens<const Word> Linear::narrow(Tokens<const float> x, size_t tokens, Narrowing narrowing) const {
  if (!is_narrow()) return x;
  const Rows<float> terms{narrowing.scratch, kChunkTokens};
  Word* const words = terms[kTokenTerms];
  if (x.channels_first) {
    (narrowing.mean_weight > 0 ? products_->narrow_attention_in_lanes
                               : products_->narrow_inputs_in_lanes)(
        view(x.rows, tokens, inputs_), narrowing.mean_weight, view(terms[0], tokens),
        view(terms[1], tokens), view(Rows<Word>{words, kChunkTokens}, tokens, words_));
    return {{words, kChunkTokens}, true};
  }
  narrow_rows(x.rows, tokens, narrowing.mean_weight, terms, {words, narrow_stride()});
  return {{words, narrow_stride()}};
}

void Linear::narrow_rows(Rows<const float> x, size_t tokens, float mean_weight, Rows<float> terms,
                         Rows<Word> words) const {
  (mean_weight > 0 ? products_->narrow_attention : products_->narrow_inputs)(
      view(x, inputs_, tokens), mean_weight, view(terms[0], tokens), view(terms[1], tokens),
      as_values(words, tokens));
}

void Linear::run(Tokens<const float> x, const Destination& to, size_t tokens, Narrowing narrowing,
                 Ahead ahead) const {
  Range{0, tokens}.in_steps(x.channels_first ? kChunkTokens : block_rows(), [&](Range block) {
    const auto [words, is_transposed] = narrow(x.from(block.begin), block.size(), narrowing);
    const Ahead next_rows{x.rows[x.channels_first ? 0 : block.end], block.size(), block.size()};
    call(tile_->linear, {{narrowing.scratch, kChunkTokens}, narrowing.mean_weight},
         to.from(block.begin), block.size(), ahead.start != nullptr ? ahead : next_rows,
         view_words(*products_, words.data, {words_, is_transposed ? words.stride : 1},
                    {block.size(), is_transposed ? 1 : words.stride}));
  });
}

// A panel meets all the rows while the next is fetched, so main memory is read once and never
// waited for.
void Linear::run_tall(Rows<const float> x, const Destination& to, size_t tokens, float* scratch,
                      size_t first_output) const {
  if (!is_tall()) {
    run({x}, to, tokens, {scratch});
    return;
  }
  const Rows<float> terms{scratch, kTallTermsStride};
  Range{0, tokens}.in_steps(tall_step(tokens), [&](Range block) {
    Rows<const Word> words = x.from(block.begin);
    if (is_narrow()) {
      const Rows<Word> narrowed{terms[kTokenTerms] + (kFewRows * inputs_), narrow_stride()};
      Range{0, block.size()}.in_steps(kFewRows, [&](Range rows) {
        narrow_rows(rotate(words.from(rows.begin), rows.size(), terms[kTokenTerms]), rows.size(), 0,
                    terms.from(0, rows.begin), narrowed.from(rows.begin));
      });
      words = narrowed;
    }
    const size_t width = tile_->columns;
    const size_t tiles = divide_up(block.size(), tile_->rows);
    const size_t run =
        divide_up(round_up(width * sizeof(Word) / products_->group, tiles), sizeof(float));
    Range{first_output / width * width, outputs_}.in_steps(width, [&](Range outputs) {
      Linear one = for_outputs(outputs).with_panels(panels_[outputs.begin / width]);
      one.panel_count_ = 1;
      one.call(tile_->linear, {terms}, to.from(block.begin, outputs.begin), block.size(),
               {one.panels_[1], run, run},
               view_words(*products_, words.data, {words_, 1}, {block.size(), words.stride}));
    });
  });
}

void Linear::run_in_lanes(const TileKernels& tile, Rows<const float> x, const Destination& to,
                          size_t tokens, Narrowing narrowing, Ahead ahead) const {
  const Rows<const Word> words = narrow({x, true}, tokens, narrowing).rows;
  call_on(tile.linear_on_columns, {{narrowing.scratch, kChunkTokens}, narrowing.mean_weight}, to,
          tokens, outputs_, ahead, divide_up(tokens, tile.columns) * divide_up(outputs_, tile.rows),
          view_words(*products_, rows_.data, {words_, 1}, {outputs_, rows_.row_stride}),
          view_words(*products_, words.data, {tokens, 1}, {words_, words.stride}));
}

void Linear::run_dot_products(Rows<const float> x, Rows<float> y, size_t tokens) const {
  target_->dot_products(view(rows(), inputs_, outputs_), view(term(FeatureTerm::bias), outputs_),
                        view(x, inputs_, tokens), view(y, tokens, outputs_));
}

Status OwnedLinear::init(const Cpu& cpu, Rows<const float> weights, const float* bias,
                         size_t outputs, size_t inputs, Uses uses) {
  EXTATTN_TRY(check_width("a layer's inputs", inputs));
  EXTATTN_TRY(check_width("a layer's outputs", outputs));
  static_cast<Linear&>(*this) = {*cpu.target, cpu.precision, outputs, inputs};
  EXTATTN_TRY(allocate_for(memory_, [&](Arena& arena) { place(arena, uses); }));
  fill({weights.data, weights.stride, 0}, bias, 1);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
