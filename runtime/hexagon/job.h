// One sample's live tokens, the workers that share them, and where an operator gets and puts them.
#pragma once

#include "runtime/hexagon/hvx_lock.h"
#include "runtime/hexagon/layer.h"

namespace extattn::runtime::fixed {

// The most that a worker's scratch must hold.
struct Widths {
  size_t columns = 0;
  size_t keys = 0;  // that a chunk of queries sees
  size_t head_channels = 0;
};

struct WorkerScratch {
  Matrix chunk;
  Matrix spare;
  Values scaled;  // for a wide product
  Bytes bytes;    // wide enough for 16-bit results
  Values turned_keys;
  Layer keys;
  Layer values;

  WorkerScratch(Arena& arena, const Widths& widths)
      : chunk(take_matrix(arena, kChunkTokens, widths.columns)),
        spare(take_matrix(arena, kChunkTokens, widths.columns)),
        scaled(take_values(arena, kChunkTokens, widths.columns)),
        bytes{arena.take<std::uint8_t>(kChunkTokens, round_up(2 * widths.columns, kVectorBytes)),
              arena.take(1, kChunkTokens).data, arena.take(1, kChunkTokens).data,
              arena.take<std::int32_t>(1, kChunkTokens).data},
        turned_keys(take_matrix(arena, widths.head_channels, widths.keys).values),
        keys(arena, widths.keys, widths.head_channels),
        values(arena, widths.head_channels, widths.keys) {}

  // Returns the operands that it used: outliers in x make them wide.
  // NOLINTNEXTLINE(modernize-use-nodiscard): few callers need to know.
  Operands multiply(const Layer& layer, Operands operands, const Matrix& x, size_t rows,
                    const Matrix& y) const {
    if (operands == Operands::bytes && quantise(x, rows, layer.inputs(), bytes)) {
      layer.run(bytes, rows, y);
      return Operands::bytes;
    }
    layer.run_wide(x, rows, scaled, y);
    return Operands::wide;
  }
};

struct Job {
  size_t tokens;
  Team team;
  Widths widths;
  Rows<std::byte> scratch;  // for each worker
  VectorUnits* units;

  // Calls task(Range, WorkerScratch&) on a run of whole chunks for each worker.
  template <typename Task>
  void for_each_part(const Task& task) const {
    team.parallel_for(tokens, kChunkTokens, [&](size_t worker, Range part) {
      Arena arena(scratch[worker]);
      // NOLINTNEXTLINE(misc-const-correctness): some tasks change it.
      WorkerScratch own(arena, widths);
      units->with_one([&] { task(part, own); });
    });
  }

  template <typename Task>
  void for_each_chunk(const Task& task) const {
    for_each_part([&](Range part, const WorkerScratch& own) {
      part.in_steps(kChunkTokens, [&](Range chunk) { task(chunk, own); });
    });
  }
};

// Both take a chunk of tokens at a time, and may use the scratch's `chunk` and `bytes`.
class Source {
 public:
  // Applies a layer to them, and returns the operands that it used.
  // NOLINTNEXTLINE(modernize-use-nodiscard): few callers need to know.
  virtual Operands project(const Layer& layer, Operands operands, Range tokens, Range channels,
                           const Matrix& y, const WorkerScratch& scratch) const = 0;

 protected:
  ~Source() = default;
};

class Sink {
 public:
  // It may overwrite the result, which is aligned.
  virtual void put(const Matrix& result, Range tokens, Range channels,
                   const WorkerScratch& scratch) = 0;

 protected:
  ~Sink() = default;
};

}  // namespace extattn::runtime::fixed
