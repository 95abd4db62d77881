// The engine of a generated operator whose one kernel an autoscheduler has made: the tuner's
// baseline.
#include "runtime/common/call_options.h"
#include "runtime/common/engine.h"
#include "runtime/common/view.h"

extern "C" int extattn_whole_operator(halide_buffer_t* x, halide_buffer_t* mk, halide_buffer_t* mv,
                                      halide_buffer_t* key_bias, halide_buffer_t* value_bias,
                                      halide_buffer_t* y);

namespace extattn::runtime {
namespace {

class Autoscheduled final : public Engine {
 public:
  explicit Autoscheduled(const ExternalForm& form) : form_(form) {}

  Status keep(const extattn_weights& weights) {
    EXTATTN_TRY(mk_.assign(form_.key_floats(), weights.mk));
    EXTATTN_TRY(mv_.assign(form_.value_floats(), weights.mv));
    EXTATTN_TRY(key_bias_.assign(form_.memories() * form_.memory_slots(), weights.key_bias));
    return value_bias_.assign(form_.memories() * form_.outputs(), weights.value_bias);
  }

  [[nodiscard]] Status check_limits(const extattn_call& call) const override {
    return check_on_host(call);
  }

  [[nodiscard]] size_t workspace_bytes(const extattn_call& /*call*/,
                                       const Team& /*team*/) const override {
    return 0;
  }

  Status run(const extattn_call& call, const float* /*residual*/,
             const Team& /*team*/) const override {
    const auto dense = [](const float* data, size_t width, size_t rows) {
      return view(Rows<const float>{data, width}, width, rows);
    };
    const size_t slots = form_.memories() * form_.memory_slots();
    const size_t outputs = form_.memories() * form_.outputs();
    for (size_t token = 0; token < call.batch * call.tokens; token += call.tokens) {
      extattn_whole_operator(
          dense(call.x + (token * form_.channels), form_.channels, call.tokens),
          dense(mk_.data(), form_.inputs(), slots),
          dense(mv_.data(), form_.memory_slots(), outputs), view(key_bias_.data(), slots),
          view(value_bias_.data(), outputs),
          dense(call.y + (token * form_.out_channels), form_.out_channels, call.tokens));
    }
    return EXTATTN_OK;
  }

 private:
  ExternalForm form_;
  Owned<float> mk_;
  Owned<float> mv_;
  Owned<float> key_bias_;
  Owned<float> value_bias_;
};

}  // namespace

Status make_engine(const extattn_options& /*options*/, const Form& form,
                   const extattn_weights* weights, std::unique_ptr<Engine>& engine) {
  std::unique_ptr<Autoscheduled> made;
  EXTATTN_TRY(make_new(made, form.external.value_or(ExternalForm{})));
  EXTATTN_TRY(made->keep(*weights));
  engine = std::move(made);
  return EXTATTN_OK;
}

}  // namespace extattn::runtime
