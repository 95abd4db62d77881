#include "runtime/common/form.h"

#include <algorithm>
#include <cmath>

namespace extattn::runtime {
namespace {

static_assert(static_cast<int>(LowPass::tokens) == EXTATTN_OVER_TOKENS &&
              static_cast<int>(LowPass::channels) == EXTATTN_OVER_CHANNELS &&
              static_cast<int>(LowPass::grid) == EXTATTN_OVER_GRID);

Status check_heads_divide(size_t heads, size_t channels) {
  if (channels % heads != 0) {
    return fail(EXTATTN_INVALID_ARGUMENT, "heads (%zu) must divide channels (%zu)", heads,
                channels);
  }
  return EXTATTN_OK;
}

Status check_grid(const extattn_hybrid_config& config) {
  if (config.over == EXTATTN_OVER_GRID) {
    EXTATTN_TRY(check_width("the grid's height", config.grid_height));
    return check_width("the grid's width", config.grid_width);
  }
  if (config.grid_height != 0 || config.grid_width != 0) {
    return fail(EXTATTN_INVALID_ARGUMENT,
                "a grid of %zu x %zu was given, but the low-pass is not over a grid",
                config.grid_height, config.grid_width);
  }
  return EXTATTN_OK;
}

}  // namespace

size_t Form::channels() const {
  return external ? external->channels : self.value_or(SelfForm{}).channels;
}

size_t Form::out_channels() const { return external ? external->out_channels : channels(); }

size_t Form::multiply_adds_per_token(size_t tokens) const {
  size_t count = 0;
  if (external) count += external->all_slots() * (external->inputs() + external->outputs());
  if (self) {
    count +=
        self->channels * ((4 * self->channels) + (2 * std::min(tokens, (2 * self->window) + 1)));
  }
  return count;
}

Status read(const extattn_ea_config& config, Form& form, extattn_weights& weights) {
  const size_t heads = std::max<size_t>(config.heads, 1);
  const size_t out_channels = config.out_channels != 0 ? config.out_channels : config.channels;
  EXTATTN_TRY(check_width("channels", config.channels));
  EXTATTN_TRY(check_width("out_channels", out_channels));
  EXTATTN_TRY(check_width("slots", config.slots));
  EXTATTN_TRY(check_width("heads times slots", saturating_multiply(heads, config.slots)));
  EXTATTN_TRY(check_choice("norm", config.norm, static_cast<extattn_norm>(kNormNames.size() - 1)));
  EXTATTN_TRY(check_choice("head_mode", config.head_mode, EXTATTN_HEADS_SHARED));
  if (config.head_mode != EXTATTN_HEADS_FULL) {
    EXTATTN_TRY(check_heads_divide(heads, config.channels));
    if (out_channels != config.channels) {
      return fail(EXTATTN_INVALID_ARGUMENT,
                  "split and shared heads need out_channels to equal channels (%zu), not %zu",
                  config.channels, out_channels);
    }
  }
  const double eps = config.eps != nullptr ? *config.eps : 1e-9;
  if (!std::isfinite(eps) || eps < 0) {
    return fail(EXTATTN_INVALID_ARGUMENT, "eps must be finite and at least 0, not %g", eps);
  }
  form.external = {config.channels,
                   out_channels,
                   config.slots,
                   heads,
                   config.head_mode,
                   steps_of(config.norm, eps),
                   config.scale_by_tokens != 0};
  weights.mk = config.mk;
  weights.mv = config.mv;
  weights.key_bias = config.key_bias;
  weights.value_bias = config.value_bias;
  weights.gate_weight = config.gate_weight;
  weights.gate_bias = config.gate_bias;
  return EXTATTN_OK;
}

Status read(const extattn_sa_config& config, Form& form, extattn_weights& weights) {
  EXTATTN_TRY(check_width("channels", config.channels));
  EXTATTN_TRY(check_width("heads", config.heads));
  EXTATTN_TRY(check_heads_divide(config.heads, config.channels));
  form.self = {config.channels, config.heads,
               config.window != nullptr ? std::min(*config.window, kMaxTokens) : kMaxTokens};
  weights.qkv = config.qkv;
  weights.out = config.out;
  weights.qkv_bias = config.qkv_bias;
  weights.out_bias = config.out_bias;
  return EXTATTN_OK;
}

Status read(const extattn_hybrid_config& config, Form& form, extattn_weights& weights) {
  if (config.ea.channels != config.sa.channels) {
    return fail(EXTATTN_INVALID_ARGUMENT, "ea.channels (%zu) must equal sa.channels (%zu)",
                config.ea.channels, config.sa.channels);
  }
  EXTATTN_TRY(read(config.ea, form, weights));
  EXTATTN_TRY(read(config.sa, form, weights));
  if (form.out_channels() != form.channels()) {
    return fail(EXTATTN_INVALID_ARGUMENT,
                "the hybrid block needs ea.out_channels to equal channels (%zu), not %zu",
                form.channels(), form.out_channels());
  }
  EXTATTN_TRY(check_choice("over", config.over, EXTATTN_OVER_GRID));
  EXTATTN_TRY(check_grid(config));
  form.over = static_cast<LowPass>(config.over);
  form.grid_height = std::max<size_t>(config.grid_height, 1);
  form.grid_width = std::max<size_t>(config.grid_width, 1);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
