#pragma once

#include <memory>

#include "runtime/common/form.h"
#include "runtime/threads/team.h"

namespace extattn::runtime {

struct Hardware;
namespace gpu {
class Device;
}  // namespace gpu

// Runs one form on one kind of hardware. Its calls have been checked, and are not empty.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  // What this hardware alone cannot do.
  [[nodiscard]] virtual Status check_limits(const extattn_call& call) const = 0;

  [[nodiscard]] virtual bool takes_quantised() const { return false; }

  // Whether it takes typed arrays, dropout and column_logsumexp.
  [[nodiscard]] virtual bool serves_training() const { return false; }

  // What runs the calls that bring gradients, if anything does.
  [[nodiscard]] virtual const Engine* backward() const { return nullptr; }

  // SIZE_MAX if no address space could hold it.
  [[nodiscard]] virtual size_t workspace_bytes(const extattn_call& call,
                                               const Team& team) const = 0;

  // y = attention(x) + residual. The residual is null unless the form adds one. It may then be y,
  // and needs tokens-first arrays and no mask.
  [[nodiscard]] virtual Status run(const extattn_call& call, const float* residual,
                                   const Team& team) const = 0;
};

// Each copies the weights. Where they are null, each call brings its own.
[[nodiscard]] Status make_engine(const extattn_options& options, const Form& form,
                                 const extattn_weights* weights, std::unique_ptr<Engine>& engine);
[[nodiscard]] Status make_engine(const Hardware& hardware, const Form& form,
                                 const extattn_weights* weights, std::unique_ptr<Engine>& engine);

namespace gpu {
[[nodiscard]] Status make_engine(Device& device, const Form& form, const extattn_weights* weights,
                                 std::unique_ptr<Engine>& engine);
}  // namespace gpu

}  // namespace extattn::runtime
