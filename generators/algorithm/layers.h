// The layers that surround attention in a classifier.
#pragma once

#include <cmath>
#include <vector>

#include "generators/algorithm/functions.h"
#include "generators/algorithm/pieces.h"
#include "generators/plan/constants.h"

namespace extattn::algorithm {

// What follows a product. The Exprs are run-time values.
struct Epilogue {
  Expr residual;
  Expr has_residual;
  Expr activation;
  bool is_coarse = false;  // whether the product was in 8 bits

  [[nodiscard]] Expr applies(Activation choice) const {
    return activation == static_cast<int>(choice);
  }

  // activation(biased + residual)
  Expr operator()(const Expr& biased) const {
    const Expr sum = Halide::select(has_residual, biased + residual, biased);
    return Halide::select(applies(Activation::gelu), is_coarse ? coarse_gelu(sum) : gelu(sum),
                          applies(Activation::relu), Halide::max(sum, 0.0F),
                          applies(Activation::hardswish), sum * hard_sigmoid(sum),
                          applies(Activation::silu), silu(sum), sum);
  }
};

struct Affine {
  Product product;
  Epilogue epilogue;
  Func y;

  // `sum` is the product as a float, with its bias.
  Affine(const Product& product, const Expr& sum, const Epilogue& epilogue)
      : product(product), epilogue(epilogue), y(define("y", product.total.args(), epilogue(sum))) {}
};

// A linear layer that sums across the lanes, from operands that are both in rows.
struct DotProducts {
  Reduction dot;
  Func y;  // (token, feature)

  DotProducts(const Func& x, const Func& weights, const Expr& bias, const Expr& inputs,
              const Expr& tokens, const Expr& features) {
    const RDom k(0, inputs, "k");
    dot = multiply("dot", k, weights(k, Halide::min(row, features - 1)),
                   x(k, Halide::min(column, tokens - 1)));
    y = define("y", {column, row}, value(dot.total) + bias);
  }
};

// Mixes the equal parts of each row by an orthogonal (Hadamard) matrix. Applied to both operands it
// leaves a product as it was, and it spreads a value that stands out over all the parts.
struct Rotate {
  Var part{"part"};
  int parts;
  Func rotated{"rotated"};  // (column within a part, part, row)

  // `parts` is a power of two.
  Rotate(const Func& matrix, int parts) : parts(parts) {
    using Halide::Internal::Call;
    std::vector<Expr> mixed(parts);
    for (int i = 0; i < parts; ++i) mixed[i] = matrix(column, i, row);
    // As written, so that the parts go on sharing their sums.
    for (int apart = 1; apart < parts; apart *= 2) {
      for (int i = 0; i < parts; ++i) {
        if ((i & apart) != 0) continue;
        const Expr first = mixed[i];
        mixed[i] = exactly(Call::strict_add, first.type(), first, mixed[i + apart]);
        mixed[i + apart] = exactly(Call::strict_sub, first.type(), first, mixed[i + apart]);
      }
    }
    rotated(column, part, row) =
        Halide::mux(part, mixed) * (1 / std::sqrt(static_cast<float>(parts)));
  }
};

struct LayerNorm {
  Reduction sum;
  Func mean{"mean"};  // (token)
  Reduction squared_deviation;
  Func inverse_deviation{"inverse_deviation"};  // (token)
  Func y{"y"};                                  // (channel, token)

  LayerNorm(const Func& x, const Func& gain, const Func& bias, const Expr& eps,
            const Expr& channels, const Expr& tokens) {
    sum = sum_along("sum", with_axes(x), {column, channels}, {row, tokens});
    mean(row) = sum.total(row) / channels;
    // Centring first keeps the variance right where the mean is large.
    const Expr centred = x(column, row) - mean(row);
    Func squares("squares");
    squares(column, row) = centred * centred;
    squared_deviation = sum_along("squared_deviation", squares, {column, channels}, {row, tokens});
    inverse_deviation(row) = 1.0F / Halide::sqrt((squared_deviation.total(row) / channels) + eps);
    y(column, row) = (centred * inverse_deviation(row) * gain(column)) + bias(column);
  }
};

struct MeanPool {
  Reduction sum;
  Func y{"y"};  // (channel)

  MeanPool(const Func& x, const Expr& tokens)
      : sum(sum_along("sum", with_axes(x), {row, tokens}, {column}, Halide::Float(64))) {
    y(column) = Halide::cast<float>(sum.total(column) / tokens);
  }
};

// From logits to class probabilities, in f64 so that the least likely do not vanish.
struct Softmax {
  Reduction peak;
  Func odds{"odds"};  // (class)
  Reduction sum;
  Func probabilities{"probabilities"};  // (class)

  Softmax(const Func& logits, const Expr& classes)
      : peak{Func("peak"), RDom(0, classes, "label")}, sum{Func("sum"), peak.domain} {
    peak.total() = logits(0);
    peak.total() = Halide::max(peak.total(), logits(peak.domain));
    odds(column) = Halide::exp(Halide::cast<double>(logits(column)) - peak.total());
    sum.total() = Halide::cast<double>(0);
    sum.total() += odds(sum.domain);
    probabilities(column) = odds(column) / sum.total();
  }
};

}  // namespace extattn::algorithm
