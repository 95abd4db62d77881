// A convolution of any size, in any number of groups.
#include <algorithm>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/graph/cpu/kernels.h"
#include "runtime/cpu/convolution.h"

namespace extattn::model::cpu {
namespace {

using std::size_t;

// Narrow groups are joined until they fill a vector, with zeros for the weights between them.
size_t groups_in_a_bundle(const op::Filters& filters, size_t lanes) {
  size_t count = 1;
  while (count < filters.groups && (filters.groups % count != 0 ||
                                    count * filters.shape.out_channels / filters.groups < lanes)) {
    ++count;
  }
  return count;
}

class DirectKernel final : public Kernel {
 public:
  DirectKernel(const runtime::Cpu& cpu, const LoadedConvolution& layer)
      : activation_(layer.filters.activation) {
    const LoadedFilters& filters = layer.filters;
    const size_t joined = groups_in_a_bundle(filters, cpu.target->lanes);
    bundles_.resize(filters.groups / joined);
    runtime::ConvolutionShape shape = filters.shape;
    shape.in_channels /= bundles_.size();
    shape.out_channels /= bundles_.size();
    const size_t depth = filters.depth();
    std::vector<float> spread(joined > 1 ? shape.out_channels * joined * depth : 0);
    for (size_t i = 0; i < bundles_.size(); ++i) {
      const float* const weights = &filters.weights[i * shape.out_channels * depth];
      for (size_t output = 0; joined > 1 && output < shape.out_channels; ++output) {
        const size_t group = output * joined / shape.out_channels;
        std::copy_n(weights + (output * depth), depth,
                    &spread[((output * joined) + group) * depth]);
      }
      check(bundles_[i].init(cpu, shape, layer.x_stride, joined > 1 ? spread.data() : weights,
                             &filters.bias[i * shape.out_channels], filters.least_input));
    }
    if (bundles_.size() == 1) bundles_[0].pad_outputs_within(layer.y_stride);
  }

  [[nodiscard]] size_t scratch_bytes(size_t /*images*/,
                                     const runtime::Team& /*team*/) const override {
    return bundles_[0].workspace_bytes();
  }

  void run(const Call& call) const override {
    for (size_t i = 0; i < bundles_.size(); ++i) {
      const runtime::ConvolutionShape& shape = bundles_[i].shape();
      bundles_[i].run(call.x.data + (i * shape.in_channels),
                      call.to(activation_).from(0, i * shape.out_channels), call.scratch,
                      call.team);
    }
  }

 private:
  Activation activation_;
  std::vector<runtime::Convolution> bundles_;
};

}  // namespace

std::unique_ptr<Kernel> make_direct(const runtime::Cpu& cpu, const LoadedConvolution& layer) {
  return std::make_unique<DirectKernel>(cpu, layer);
}

}  // namespace extattn::model::cpu
