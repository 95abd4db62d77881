// Moves matrices between a caller's layout and a block's.
#pragma once

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// A matrix of (depth, line) as a block. Its last line fills up the last vector.
inline Func as_block(const Func& matrix, const Expr& lines, int lanes) {
  return define("block", kBlock, matrix(row, Halide::min((vector * lanes) + column, lines - 1)));
}

// A result whose columns are its source's rows.
struct Transpose {
  Func source;
  Func transposed;
};

// Makes a block of a matrix of (depth, line).
struct Gather {
  Func source;
  Func block;

  Gather(const Func& matrix, const Expr& lines, int lanes)
      : source(as_block(matrix, lines, lanes)), block(copy_of("gathered", source)) {}
};

// The opposite.
inline Transpose scatter(const Func& block, int lanes) {
  const Func source = define("source", {column, row}, block(column % lanes, row, column / lanes));
  return {source, define("scattered", {column, row}, source(row, column))};
}

inline Transpose transpose(const Func& matrix, const Expr& rows) {
  const Func source = copy_of("source", repeat_last_row(with_axes(matrix), rows));
  return {source, define("transposed", {column, row}, source(row, column))};
}

// The same times a scale, with zeros after the last column.
inline Transpose turn(const Func& matrix, const Expr& rows, const Expr& scale) {
  const Transpose plain = transpose(matrix, rows);
  return {plain.source,
          define("turned", {column, row},
                 Halide::select(column < rows, plain.source(row, column) * scale, 0.0F))};
}

// A block with other strides, and zeros for the tokens that are not live.
struct CopyLive {
  Func copied;

  CopyLive(const Func& block, const Expr& is_live)
      : copied(define("copied", kBlock, Halide::select(is_live, block(kBlock), 0.0F))) {}
};

}  // namespace extattn::algorithm
