#pragma once

#include <cstdint>

#include "generators/constants.h"
#include "runtime/dispatch.h"
#include "runtime/team.h"
#include "runtime/view.h"

namespace extattn::runtime {

// Four bytes of an operand: a float, or a group of narrower numbers. See algorithm/numbers.h.
using Word = float;

// A row for each token or, channels first, for each channel.
template <typename T>
struct Tokens {
  Rows<T> rows;
  bool channels_first = false;

  [[nodiscard]] Tokens from(size_t token, size_t channel = 0) const {
    return {channels_first ? rows.from(channel, token) : rows.from(token, channel), channels_first};
  }
};

// Where a product goes: y = activation(product + bias + residual).
struct Destination {
  Rows<float> y;
  const float* residual = nullptr;  // laid out as y, and may be y
  Activation activation = Activation::none;

  [[nodiscard]] Destination from(size_t row, size_t column = 0) const {
    const size_t offset = (row * y.stride) + column;
    return {y.from(row, column), residual != nullptr ? residual + offset : nullptr, activation};
  }
};

// What to prefetch during a product: `run` floats for each of its inputs, `stride` apart.
struct Ahead {
  const float* start = nullptr;
  size_t stride = 0;
  size_t run = 0;
};

// How a product's tokens are narrowed, if they are.
struct Narrowing {
  float* scratch = nullptr;  // of narrowing_floats
  float mean_weight = 0;     // above zero if they are attention weights
};

// What a product needs to know of narrowed tokens.
struct TokenTerms {
  Rows<const float> each;  // a row for each TokenTerm
  float mean = 0;          // of attention weights
};

// For products of up to this many inputs.
size_t narrowing_floats(extattn_precision precision, size_t inputs);

// Likewise, for `run_tall`.
size_t tall_floats(extattn_precision precision, size_t inputs);

// Weights that no cache holds are used for up to this many tokens each time that they are loaded.
inline constexpr size_t kTallRows = 11 * kRowGroup;

// Cuts tokens into near-equal blocks of at most that many.
inline size_t tall_step(size_t tokens) {
  return round_up(divide_up(tokens, divide_up(tokens, kTallRows)), kRowGroup);
}

// [layers, outputs, inputs]
struct Matrices {
  const float* data;
  size_t row_stride;
  size_t layer_stride;
};

// One or more linear layers of one size. With the tokens in rows, a tile reads the weights from
// panels (see generators/algorithm/packing.h), and with the tokens in the lanes, from their rows.
// It owns no memory, so a copy is another view.
class Linear {
 public:
  Linear() = default;
  Linear(const Target& target, extattn_precision precision, size_t outputs, size_t inputs,
         size_t layers = 1);

  struct Uses {
    bool tokens_in_rows = true;
    bool tokens_in_lanes = false;
    // In int8 both operands are then rotated, which only `run_tall` does.
    bool meets_outliers = false;
    bool reads_attention = false;
  };
  void place(Arena& arena, Uses uses);

  // The first `biased_layers` have a bias, if that is not null. In f32, tokens in the lanes go on
  // reading `weights`.
  void fill(const Matrices& weights, const float* bias, size_t biased_layers);
  void fill(const float* weights, const float* bias) {
    fill({weights, inputs_, outputs_ * inputs_}, bias, layers_);
  }

  [[nodiscard]] const Products& products() const { return *products_; }
  [[nodiscard]] const TileKernels& tile() const { return *tile_; }
  [[nodiscard]] size_t outputs() const { return outputs_; }
  [[nodiscard]] size_t inputs() const { return inputs_; }
  [[nodiscard]] size_t layers() const { return layers_; }
  [[nodiscard]] Rows<const Word> rows() const { return {rows_.data, rows_.row_stride}; }
  [[nodiscard]] float* term(FeatureTerm which) const { return terms_[static_cast<size_t>(which)]; }
  [[nodiscard]] size_t panel_count() const { return panel_count_; }
  [[nodiscard]] size_t packed_words() const { return panel_count_ * panels_.stride; }

  // The (lane, word) matrix of one panel.
  [[nodiscard]] Rows<Word> panel(size_t index) const { return {panels_[index], tile_->columns}; }

  [[nodiscard]] Linear layer(size_t index) const;
  [[nodiscard]] Linear with_panels(Word* panels) const;

  // For tokens in the lanes.
  [[nodiscard]] Linear for_outputs(Range outputs) const;

  // A channels-first x has at most kChunkTokens tokens, and is padded to whole vectors.
  void run(Tokens<const float> x, const Destination& to, size_t tokens, Narrowing narrowing = {},
           Ahead ahead = {}) const;

  // The same for tokens in rows, and faster where the weights are large. `scratch` is of
  // tall_floats. Outputs before `first_output` may be left as they were.
  void run_tall(Rows<const float> x, const Destination& to, size_t tokens, float* scratch,
                size_t first_output = 0) const;

  // How many of these tokens `run_tall` narrows at once.
  [[nodiscard]] size_t rows_at_once(size_t tokens) const {
    return is_tall() ? tall_step(tokens) : block_rows();
  }

  // x and y have a row for each channel, and x is as above. The tile is that of `tile_for`.
  void run_in_lanes(const TileKernels& tile, Rows<const float> x, const Destination& to,
                    size_t tokens, Narrowing narrowing, Ahead ahead) const;
  [[nodiscard]] const TileKernels& tile_for(size_t tokens_in_lanes) const {
    return choose_tile(*products_, tokens_in_lanes, outputs_);
  }

  // The same from an x with a row for each token. It saves transposing x, and costs a sum across
  // the lanes for each result, so it pays where outputs are few.
  [[nodiscard]] bool prefers_dot_products() const {
    return !is_narrow() && 5 * outputs_ <= inputs_;
  }
  void run_dot_products(Rows<const float> x, Rows<float> y, size_t tokens) const;

  // Calls a kernel that reads the panels, on one block of rows. `sources` describe its input.
  template <typename Kernel, typename... Sources>
  void call(Kernel kernel, TokenTerms token_terms, const Destination& to, size_t rows, Ahead ahead,
            Sources&&... sources) const {
    const size_t group = products_->group;
    const View<4>::Axes panels{{{group, 1},
                                {tile_->columns, group},
                                {words_, group * tile_->columns},
                                {panel_count_, group * panels_.stride}}};
    call_on(kernel, token_terms, to, outputs_, rows, ahead,
            panel_count_ * divide_up(rows, tile_->rows), static_cast<int>(to.activation),
            View<4>(panels_.data, panels), sources...);
  }

  // The rows that meet each panel before the next is loaded. They must stay in cache meanwhile,
  // unless there is no next panel.
  [[nodiscard]] size_t block_rows() const {
    return (panel_count_ > 1 || is_narrow() ? 2 : 200) * kRowGroup;
  }

  [[nodiscard]] bool is_narrow() const { return products_->group > 1; }

 private:
  template <typename Kernel, typename... Arguments>
  void call_on(Kernel kernel, TokenTerms token_terms, const Destination& to, size_t columns,
               size_t rows, Ahead ahead, size_t tiles, Arguments&&... arguments) const {
    // A dense stretch is walked in order, which the hardware's prefetcher can follow too.
    const size_t share = ahead.run == 0 ? 0 : ahead.run * sizeof(float) / tiles;
    const bool is_dense = ahead.stride == ahead.run;
    kernel(view(terms_, outputs_, kFeatureTerms),
           view(token_terms.each, token_terms.each.stride, 2), token_terms.mean,
           view(Rows<const float>{to.residual, to.y.stride}, columns, rows), to.residual != nullptr,
           reinterpret_cast<std::intptr_t>(ahead.start),
           static_cast<std::int64_t>(is_dense ? share : ahead.stride * sizeof(float)),
           static_cast<std::int64_t>(is_dense ? share * inputs_ : share), arguments...,
           view(to.y, columns, rows));
  }

  // Gives x itself in f32.
  [[nodiscard]] Tokens<const Word> narrow(Tokens<const float> x, size_t tokens,
                                          Narrowing narrowing) const;
  void narrow_rows(Rows<const float> x, size_t tokens, float mean_weight, Rows<float> terms,
                   Rows<Word> words) const;
  [[nodiscard]] size_t narrow_stride() const;
  [[nodiscard]] bool is_tall() const;

  // Gives x itself unless this layer rotates. `spare` has room for a few rows.
  [[nodiscard]] Rows<const float> rotate(Rows<const float> x, size_t rows, float* spare) const;
  [[nodiscard]] bool rotates() const;

  // For a narrowing kernel to write. Zeros fill up each row's last word.
  [[nodiscard]] View<2> as_values(Rows<Word> words, size_t rows) const;

  static constexpr size_t kFeatureTerms = static_cast<size_t>(FeatureTerm::count);

  const Target* target_ = nullptr;
  const Products* products_ = nullptr;
  const TileKernels* tile_ = nullptr;
  size_t outputs_ = 0;
  size_t inputs_ = 0;
  size_t words_ = 0;  // in a row
  size_t layers_ = 0;
  size_t panel_count_ = 0;  // of each layer
  Uses uses_;
  Rows<Word> panels_;
  Rows<float> terms_;              // the FeatureTerms of each layer
  Word* narrow_rows_ = nullptr;    // all of them for tokens in the lanes, or else a panel's worth
  float* rotated_rows_ = nullptr;  // a few, while it is filled
  Matrices rows_{};
};

// A linear layer for tokens in rows, in memory of its own.
class OwnedLinear : public Linear {
 public:
  [[nodiscard]] Status init(const Cpu& cpu, Rows<const float> weights, const float* bias,
                            size_t outputs, size_t inputs, Uses uses = {true});

 private:
  Owned<std::byte> memory_;
};

// Describes words to a kernel. The strides count words.
inline View<3> view_words(const Products& products, const Word* words, Axis first, Axis second) {
  const size_t group = products.group;
  return {
      words,
      {{{group, 1}, {first.extent, first.stride * group}, {second.extent, second.stride * group}}}};
}

}  // namespace extattn::runtime
