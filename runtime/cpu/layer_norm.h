#pragma once

#include "runtime/common/view.h"
#include "runtime/cpu/dispatch.h"

namespace extattn::runtime {

class LayerNorm {
 public:
  [[nodiscard]] Status init(const Cpu& cpu, const float* gain, const float* bias, size_t channels,
                            float eps) {
    EXTATTN_TRY(check_width("channels", channels));
    target_ = cpu.target;
    channels_ = channels;
    eps_ = eps;
    EXTATTN_TRY(gain_.assign(channels, gain));
    return bias_.assign(channels, bias);
  }

  void run(Rows<const float> x, Rows<float> y, size_t rows) const {
    target_->layer_norm(view(x, channels_, rows), view(gain_.data(), channels_),
                        view(bias_.data(), channels_), eps_, view(y, channels_, rows));
  }

 private:
  const Target* target_ = nullptr;
  size_t channels_ = 0;
  float eps_ = 0;
  Owned<float> gain_;
  Owned<float> bias_;
};

}  // namespace extattn::runtime
