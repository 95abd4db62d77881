// The pieces that every operator is composed of.
//
// A matrix is a Func of (column, row): the index that is dense in memory comes first, as in Halide.
// Each operator is a struct of named stages, which a schedule then places.
#pragma once

#include <Halide.h>

#include <string>

#include "generators/constants.h"

namespace extattn::algorithm {

using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::Var;

inline const Var column{"column"};
inline const Var row{"row"};
inline const Var panel{"panel"};  // see packing.h

// A Func that accumulates over `domain` in its one update.
struct Reduction {
  Func total;
  RDom domain;
};

// Every matrix product is one of these, so that one register tile serves them all.
struct Product : Reduction {};

// Repeats the last row for ever, so that a schedule may work on whole groups of rows.
inline Func repeat_last_row(const Func& matrix, const Expr& rows) {
  Func repeated(matrix.name() + "_repeated");
  repeated(column, row) = matrix(column, Halide::min(row, rows - 1));
  return repeated;
}

// An index that is read from a table. The runtime keeps it inside the buffer.
inline Expr index_from(const Expr& entry) {
  return Halide::unsafe_promise_clamped(entry, 0, kMaxTableIndex);
}

// Gives a schedule a stage of its own in which to store or transpose `matrix`.
inline Func copy_of(const std::string& name, const Func& matrix) {
  Func copy(name);
  copy(column, row) = matrix(column, row);
  return copy;
}

// total(column, row) = the sum over `depth` of left * right.
// `left` may depend on `row` and `right` on `column`, never the other way round.
inline Product multiply(const std::string& name, const RDom& depth, const Expr& left,
                        const Expr& right) {
  Func total(name);
  total(column, row) = 0.0F;
  total(column, row) += left * right;
  return {{total, depth}};
}

// The product of left (k, row) and right (column, k).
inline Product multiply_matrices(const std::string& name, const Func& left, const Func& right,
                                 const Expr& depth, const Expr& rows) {
  const RDom k(0, depth, name + "_k");
  return multiply(name, k, repeat_last_row(left, rows)(k, row), right(column, k));
}

// total(row) = the sum of the row's first `columns` terms.
inline Reduction sum_each_row(const std::string& name, const Func& terms, const Expr& columns) {
  const RDom across(0, columns, name + "_across");
  Func total(name);
  total(row) = 0.0F;
  total(row) += terms(across, row);
  return {total, across};
}

// total(column) = the sum of the column's first `rows` terms, taken in order and kept in `type`.
inline Reduction sum_each_column(const std::string& name, const Func& terms, const Expr& rows,
                                 Halide::Type type = Halide::Float(32)) {
  const RDom down(0, rows, name + "_down");
  Func total(name);
  total(column) = Halide::cast(type, 0);
  total(column) += Halide::cast(type, terms(column, down));
  return {total, down};
}

}  // namespace extattn::algorithm
