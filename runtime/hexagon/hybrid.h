// What joins the hybrid block's two branches.
#pragma once

#include <algorithm>

#include "runtime/hexagon/job.h"

namespace extattn::runtime::fixed {

// A matrix with a row for each of a sample's tokens.
class Kept final : public Source, public Sink {
 public:
  explicit Kept(const Matrix& matrix) : matrix_(matrix) {}

  [[nodiscard]] Operands project(const Layer& layer, Operands operands, Range tokens,
                                 Range channels, const Matrix& y,
                                 const WorkerScratch& scratch) const override {
    return scratch.multiply(layer, operands, matrix_.from(tokens.begin, channels.begin),
                            tokens.size(), y);
  }

  // It takes whole rows.
  void put(const Matrix& result, Range tokens, Range channels,
           const WorkerScratch& /*scratch*/) override {
    const Matrix to = matrix_.from(tokens.begin);
    copy(result.values, to.values, tokens.size(), channels.size());
    std::copy_n(result.ranges, tokens.size(), to.ranges);
  }

 private:
  Matrix matrix_;
};

// Adds such a matrix to what it passes on.
class Plus final : public Sink {
 public:
  Plus(const Matrix& other, Sink& next) : other_(other), next_(&next) {}

  void put(const Matrix& result, Range tokens, Range channels,
           const WorkerScratch& scratch) override {
    add(result, other_.from(tokens.begin, channels.begin), tokens.size(), channels.size(),
        scratch.chunk);
    next_->put(scratch.chunk, tokens, channels, scratch);
  }

 private:
  Matrix other_;
  Sink* next_;
};

}  // namespace extattn::runtime::fixed
