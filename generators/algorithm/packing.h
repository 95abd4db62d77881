// The right operand of a product is stored in panels as wide as the register tile, indexed
// (lane, k, panel), so that a tile reads it as one dense stream. Zeros fill the last panel.
#pragma once

#include "generators/algorithm/pieces.h"

namespace extattn::algorithm {

// Panels seen as the matrix (column, k).
inline Func unpacked(const Func& panels, int width) {
  Func matrix(panels.name() + "_unpacked");
  matrix(column, row) = panels(column % width, row, column / width);
  return matrix;
}

// Makes one panel out of up to a panel's width of rows, and scales it.
struct Pack {
  Func source{"source"};  // (k, lane)
  Func packed{"packed"};  // (lane, k)

  Pack(const Func& matrix, const Expr& rows, const Expr& scale) {
    source(column, row) = repeat_last_row(matrix, rows)(column, row);
    packed(column, row) = Halide::select(column < rows, source(row, column) * scale, 0.0F);
  }
};

}  // namespace extattn::algorithm
