// The pieces that every operator is composed of.
//
// A matrix is a Func of (column, row): the index that is dense in memory comes first, as in Halide.
// Further axes, such as heads and samples, pass through every piece unchanged.
// Each operator is a struct of named stages, which a schedule then places.
#pragma once

#include <Halide.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "generators/plan/constants.h"

namespace extattn::algorithm {

using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::Var;
using Vars = std::vector<Var>;

inline const Var column{"column"};
inline const Var row{"row"};

// A CPU's matrices are blocks of (column, row, vector): their columns are cut into vectors.
inline const Var vector{"vector"};
inline const Vars kBlock{column, row, vector};

struct Axis {
  Var var;
  Expr extent;
  Expr vectors;  // if it is a block's columns, how many vectors of that extent there are
};

inline Func define(const std::string& name, const Vars& axes, const Expr& definition) {
  Func defined(name);
  defined(axes) = definition;
  return defined;
}

// A Func at its own axes. Where it lacks one of its user's, it is the same all along that axis.
inline Expr value(const Func& func) { return func(func.args()); }

struct Index {
  Var axis;
  Expr at;
};

// The same, but for some of the axes.
inline Expr value_at(const Func& func, const std::vector<Index>& moved) {
  std::vector<Expr> indices;
  for (const Var& var : func.args()) {
    const auto found =
        std::ranges::find_if(moved, [&](const Index& index) { return index.axis.same_as(var); });
    indices.push_back(found != moved.end() ? found->at : Expr(var));
  }
  return func(indices);
}

inline Expr value_at(const Func& func, const Var& axis, const Expr& index) {
  return value_at(func, {{axis, index}});
}

// Unlike a select, this does not load what it does not choose.
inline Expr only_if(const Expr& condition, const Expr& chosen, const Expr& otherwise) {
  using Halide::Internal::Call;
  return Call::make(chosen.type(), Call::if_then_else, {condition, chosen, otherwise},
                    Call::PureIntrinsic);
}

inline Vars without(Vars axes, const Var& axis) {
  std::erase_if(axes, [&](const Var& var) { return var.same_as(axis); });
  return axes;
}

inline Vars joined(Vars inner, const Vars& outer) {
  inner.insert(inner.end(), outer.begin(), outer.end());
  return inner;
}

// A Func that accumulates over `domain` in its one update.
struct Reduction {
  Func total;
  RDom domain;
};

// Every matrix product is one of these, so that one register tile serves them all.
struct Product : Reduction {
  int group = 1;  // the terms that one instruction adds: the domain's first axis
  RDom rest;      // of a second update, for the words that a paired product has left over
};

// Gives a buffer's axes their names.
inline Func with_axes(const Func& buffer, const Vars& axes = {column, row}) {
  return define(buffer.name() + "_named", axes, buffer(axes));
}

// Repeats the last row for ever, so that a schedule may work on whole groups of rows.
inline Func repeat_last_row(const Func& matrix, const Expr& rows) {
  return define(matrix.name() + "_repeated", matrix.args(),
                value_at(matrix, row, Halide::min(row, rows - 1)));
}

// An index that is read from a table. The runtime keeps it inside the buffer.
inline Expr index_from(const Expr& entry) {
  return Halide::unsafe_promise_clamped(entry, 0, kMaxTableIndex);
}

// The value that the token `distance` lanes away has, within groups of twice that many. A schedule
// must vectorise its user along the columns, and lowers it to a shuffle.
inline constexpr const char* kExchangeLanes = "exchange_lanes";
inline Expr exchange_lanes(const Expr& value, int distance) {
  using Halide::Internal::Call;
  return Call::make(value.type(), kExchangeLanes, {value, distance}, Call::PureExtern);
}

// Gives a schedule a stage of its own in which to store or transpose `matrix`.
inline Func copy_of(const std::string& name, const Func& matrix) {
  return define(name, matrix.args(), value(matrix));
}

// total(column, row) = the sum over `depth` of left * right.
// `left` may depend on `row` and `right` on `column`, never the other way round.
inline Product multiply(const std::string& name, const RDom& depth, const Expr& left,
                        const Expr& right, const Vars& axes = {column, row}) {
  Func total = define(name, axes, Halide::cast(left.type(), 0));
  total(axes) += left * right;
  return {{total, depth}};
}

// Folds `terms` along an axis, in order, from `start`. The total has the other axes. Where `across`
// has no extent, the terms may be read past their last row.
template <typename Combine>
Reduction reduce(const std::string& name, const Func& terms, const Axis& along, const Axis& across,
                 const Expr& start, const Combine& combine) {
  const bool is_cut = along.vectors.defined();
  const RDom domain = is_cut ? RDom(0, along.extent, 0, along.vectors, name + "_along")
                             : RDom(0, along.extent, name + "_along");
  std::vector<Index> at{{along.var, domain.x}};
  if (is_cut) at.push_back({vector, domain.y});
  Vars others = terms.args();
  for (const Index& index : at) others = without(others, index.axis);
  const Func source = across.var.same_as(row) && across.extent.defined()
                          ? repeat_last_row(terms, across.extent)
                          : terms;
  Func total = define(name, others, start);
  total(others) = combine(value(total), Halide::cast(start.type(), value_at(source, at)));
  return {total, domain};
}

// One of several totals that a single pass over a block's rows finds.
struct Fold {
  Expr term;
  Expr start;
  std::function<Expr(const Expr&, const Expr&)> combine = std::plus{};

  static Fold sum(const Expr& term) { return {term, Halide::cast(term.type(), 0)}; }
  static Fold max(const Expr& term) {
    return {term, term.type().min(),
            [](const Expr& a, const Expr& b) { return Halide::max(a, b); }};
  }
  static Fold min(const Expr& term) {
    return {term, term.type().max(),
            [](const Expr& a, const Expr& b) { return Halide::min(a, b); }};
  }
};

// As `value`, for a Func of any number of values.
inline std::vector<Expr> values(const Func& func) {
  if (func.outputs() == 1) return {value(func)};
  return Halide::Tuple(func(func.args())).as_vector();
}

inline Reduction fold_rows(const std::string& name, const std::vector<Fold>& folds,
                           const Expr& rows) {
  const RDom domain(0, rows, name + "_along");
  Func total(name);
  std::vector<Expr> parts(folds.size());
  std::ranges::transform(folds, parts.begin(), &Fold::start);
  total(column, vector) = Halide::Tuple(parts);
  parts = values(total);
  for (size_t i = 0; i < folds.size(); ++i)
    parts[i] =
        folds[i].combine(parts[i], value_at(define("terms", kBlock, folds[i].term), row, domain));
  total(column, vector) = Halide::Tuple(parts);
  return {total, domain};
}

inline Reduction sum_along(const std::string& name, const Func& terms, const Axis& along,
                           const Axis& across, Halide::Type type = Halide::Float(32)) {
  return reduce(name, terms, along, across, Halide::cast(type, 0), std::plus{});
}

inline Reduction max_along(const std::string& name, const Func& terms, const Axis& along,
                           const Axis& across, const Expr& floor) {
  return reduce(name, terms, along, across, floor,
                [](const Expr& a, const Expr& b) { return Halide::max(a, b); });
}

}  // namespace extattn::algorithm
