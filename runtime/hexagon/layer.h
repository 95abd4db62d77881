#pragma once

#include "runtime/hexagon/matrix.h"

namespace extattn::runtime::fixed {

// Products are of bytes, or where those would miss the tolerance, of whole fixed-point values.
enum class Operands : std::uint8_t { bytes, wide };

// The rounding errors of bytes average out only over this many channels, slots or tokens.
inline Operands operands_for(size_t fewest) {
  return fewest < 16 ? Operands::wide : Operands::bytes;
}

// A linear layer. It owns no memory, so a copy is another view.
class Layer {
 public:
  Layer() = default;
  // With room for weights of up to this size.
  Layer(Arena& arena, size_t outputs, size_t inputs);

  // `weights` has a row for each input, all of one range. It must outlast the layer's use.
  void pack(Values weights, size_t outputs, size_t inputs, float range);

  [[nodiscard]] size_t inputs() const { return inputs_; }

  [[nodiscard]] Layer without_bias() const {
    Layer layer = *this;
    layer.bias_range_ = 0;
    return layer;
  }

  // `run` then gives this range to each row that is sure to fit in half of it.
  void want_range(float range) { wanted_range_ = range; }

  // At most kChunkTokens rows.
  void run(const Bytes& x, size_t rows, const Matrix& y) const;
  void run_wide(const Matrix& x, size_t rows, Values scratch, const Matrix& y) const;

 protected:
  void set_bias(const Matrix& bias) {
    bias_ = bias.values.data;
    bias_range_ = *bias.ranges;
  }

 private:
  size_t outputs_ = 0;
  size_t inputs_ = 0;
  Values weights_;
  Values words_;
  Values peaks_;
  Values gains_;
  Values totals_;
  float range_ = 0;
  const std::int32_t* bias_ = nullptr;
  float bias_range_ = 0;
  float wanted_range_ = 0;
};

class OwnedLayer : public Layer {
 public:
  // Of [outputs, inputs], and a bias that may be null. An error calls them `name`.
  [[nodiscard]] Status init(const char* name, const float* weights, const float* bias,
                            size_t outputs, size_t inputs);

 private:
  Owned<std::byte> memory_;
};

}  // namespace extattn::runtime::fixed
