// The ways in which a CPU runs a convolution.
#pragma once

#include <memory>

#include "pipelines/graph/backend.h"
#include "runtime/cpu/dispatch.h"

namespace extattn::model::cpu {

// With a producer it is an MLP.
std::unique_ptr<Kernel> make_pointwise(const runtime::Cpu& cpu, const LoadedConvolution& layer);

// The result's rows must be padded.
bool suits_depthwise(const op::Filters& filters);
std::unique_ptr<Kernel> make_depthwise(const runtime::Cpu& cpu, const LoadedConvolution& layer);

bool suits_winograd(const runtime::Cpu& cpu, const LoadedConvolution& layer);
std::unique_ptr<Kernel> make_winograd(const runtime::Cpu& cpu, const LoadedConvolution& layer);

// For any filters, with no producer.
std::unique_ptr<Kernel> make_direct(const runtime::Cpu& cpu, const LoadedConvolution& layer);

}  // namespace extattn::model::cpu
