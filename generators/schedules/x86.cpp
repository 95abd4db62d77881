// The schedule for SSE2, AVX2 and AVX-512: the shared one, with prefetches in the products, which
// have issue slots to spare.
#include <memory>
#include <string>

#include "generators/schedules/cpu.h"
#include "generators/schedules/shuffles.h"

namespace extattn::schedules {
namespace {

class X86 final : public CpuSchedule {
 public:
  using CpuSchedule::CpuSchedule;

  void prefetch(Halide::Pipeline pipeline, const std::string& buffer,
                const Walk& walk) const override {
    pipeline.add_custom_lowering_pass(new PrefetchWalk(buffer, walk));
  }

  void finish(Halide::Pipeline pipeline) const override {
    pipeline.add_custom_lowering_pass(new Shuffles);
  }
};

}  // namespace

std::unique_ptr<CpuSchedule> x86(const Halide::Target& target, Tile tile) {
  return std::make_unique<X86>(target, tile);
}

}  // namespace extattn::schedules
