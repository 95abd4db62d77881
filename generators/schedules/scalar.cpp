// The schedule for Hexagon's scalar unit, which has its only floats: the shared one, with one lane.
#include <memory>
#include <string>
#include <vector>

#include "generators/schedules/cpu.h"

namespace extattn::schedules {
namespace {

class Scalar final : public CpuSchedule {
 public:
  using CpuSchedule::CpuSchedule;

  void prefetch(Halide::Pipeline /*pipeline*/, const std::string& /*buffer*/,
                const Walk& /*walk*/) const override {}

  // The few loops that are still vectors become plain ones. Halide 21 narrows their integers
  // wrongly on HVX.
  void finish(Halide::Pipeline pipeline) const override {
    using namespace Halide::Internal;
    std::vector<Function> outputs;
    for (const Halide::Func& output : pipeline.outputs()) outputs.push_back(output.function());
    for (auto [name, function] : build_environment(outputs)) {
      std::vector<Definition> stages = function.updates();
      stages.push_back(function.definition());
      for (Definition& stage : stages) {
        stage.schedule().atomic() = false;
        for (Dim& loop : stage.schedule().dims()) {
          if (loop.for_type == ForType::Vectorized) loop.for_type = ForType::Serial;
        }
      }
    }
  }
};

}  // namespace

std::unique_ptr<CpuSchedule> scalar(const Halide::Target& target, Tile tile) {
  return std::make_unique<Scalar>(target, tile);
}

}  // namespace extattn::schedules
