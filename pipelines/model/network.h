#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <extattn/extattn.hpp>
#include <memory>
#include <span>
#include <vector>

#include "pipelines/model/config.h"
#include "pipelines/model/weights.h"
#include "runtime/api/hardware.h"
#include "runtime/threads/team.h"

namespace extattn::model {

// A block with External Attention.
struct Memory {
  std::size_t block;
  std::size_t heads;
  std::size_t slots;   // of each head
  std::size_t offset;  // of its [tokens, heads, slots] among a pass's attention weights
  std::vector<float> value_lengths;  // [heads, slots]
};

enum class Stage : std::uint8_t { stem, attention, mlp, head };
inline constexpr std::array kStageNames{"stem", "attention", "mlp", "head"};
using StageSeconds = std::array<double, kStageNames.size()>;

// From a standardised image to logits: a stem of convolutions, blocks, a pool and a head.
class Network {
 public:
  static std::unique_ptr<Network> load(const runtime::Hardware& hardware, const Config& config,
                                       Weights& weights);

  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  struct Summary {
    Size grid;
    std::size_t tokens;  // the grid's come last
    std::vector<Memory> memories;
    std::size_t embedding_floats;
    std::size_t attention_floats;
    std::size_t parameters;
    std::size_t multiply_adds;
    std::size_t block_multiply_adds;
    std::size_t skipped_multiply_adds;  // for tokens that the head never reads
  };
  [[nodiscard]] virtual const Summary& summary() const = 0;

  // input is [height, width, colour]. output has room for the logits. It may go on with the
  // embedding, and after that with the attention weights. On a CPU, each stage's time is added to
  // `seconds`.
  virtual void run(std::span<const float> input, std::span<float> output, Workspace& workspace,
                   const runtime::Team& team, StageSeconds* seconds) const = 0;

  [[nodiscard]] virtual std::size_t workspace_bytes(const runtime::Team& team) const = 0;
};

}  // namespace extattn::model
