// What an operator computes, apart from its weights: a config once it is checked.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "generators/plan/normalisations.h"
#include "runtime/common/error.h"
#include "runtime/common/sizes.h"

namespace extattn::runtime {

// Each in the order of its enum.
inline constexpr std::array kPrecisionNames{"f32", "bf16", "int8"};
inline constexpr std::array kHeadModeNames{"full", "split", "shared"};

struct ExternalForm {
  size_t channels;
  size_t out_channels;
  size_t slots;  // of each head
  size_t heads;
  extattn_head_mode head_mode;
  Steps steps;
  bool scale_by_tokens = false;

  // What multiplies the attention of a sample with this many live tokens.
  [[nodiscard]] float gain(size_t tokens) const {
    return scale_by_tokens ? static_cast<float>(tokens) : 1.0F;
  }

  [[nodiscard]] bool is_full() const { return head_mode == EXTATTN_HEADS_FULL; }
  [[nodiscard]] size_t all_slots() const { return heads * slots; }

  // Full heads share one product. Each other head has its own.
  [[nodiscard]] size_t products() const { return is_full() ? 1 : heads; }
  [[nodiscard]] size_t memory_of(size_t product) const { return memories() > 1 ? product : 0; }

  // mk is [memories, memory_slots, inputs] and mv is [memories, outputs, memory_slots].
  [[nodiscard]] size_t memories() const { return head_mode == EXTATTN_HEADS_SPLIT ? heads : 1; }
  [[nodiscard]] size_t memory_slots() const { return is_full() ? all_slots() : slots; }
  [[nodiscard]] size_t inputs() const { return is_full() ? channels : channels / heads; }
  [[nodiscard]] size_t outputs() const { return is_full() ? out_channels : inputs(); }
  [[nodiscard]] size_t key_floats() const { return memories() * memory_slots() * inputs(); }
  [[nodiscard]] size_t value_floats() const { return memories() * outputs() * memory_slots(); }
};

struct SelfForm {
  size_t channels;
  size_t heads;
  size_t window;  // kMaxTokens where there is none

  [[nodiscard]] size_t head_channels() const { return channels / heads; }
};

// The hybrid block has both parts.
struct Form {
  std::optional<ExternalForm> external;
  std::optional<SelfForm> self;
  LowPass over = LowPass::tokens;
  size_t grid_height = 1;
  size_t grid_width = 1;
  bool adds_residual = false;  // only inside a network

  [[nodiscard]] size_t channels() const;
  [[nodiscard]] size_t out_channels() const;
  [[nodiscard]] size_t multiply_adds_per_token(size_t tokens) const;
};

// Each checks a config, and parts it into its form and its weights.
[[nodiscard]] Status read(const extattn_ea_config& config, Form& form, extattn_weights& weights);
[[nodiscard]] Status read(const extattn_sa_config& config, Form& form, extattn_weights& weights);
[[nodiscard]] Status read(const extattn_hybrid_config& config, Form& form,
                          extattn_weights& weights);

}  // namespace extattn::runtime
