// The ONNX node extattn::ExternalAttention, as every host runs it. docs/deploy.md describes it.
// A host turns the exceptions into its own errors.
#pragma once

#include <extattn/extattn.h>

#include <array>
#include <cstdint>
#include <extattn/extattn.hpp>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace extattn::plugins {

inline constexpr const char* kDomain = "extattn";
inline constexpr const char* kNodeType = "ExternalAttention";

using Shape = std::vector<std::int64_t>;

struct Attributes {
  std::string norm = "l2_softmax";
  std::int64_t heads = 1;
  std::string head_mode = "full";
  float eps = 1e-9F;
  std::int64_t scale_by_tokens = 0;
  std::int64_t channels_first = 0;
  std::string precision;  // empty: the host's

  // Calls visit(name, value).
  template <typename Visit>
  void for_each(const Visit& visit) {
    visit("norm", norm);
    visit("heads", heads);
    visit("head_mode", head_mode);
    visit("eps", eps);
    visit("scale_by_tokens", scale_by_tokens);
    visit("channels_first", channels_first);
    visit("precision", precision);
  }
};

enum Input : std::uint8_t { kX, kMk, kMv, kKeyBias, kValueBias, kMask, kInputs };

// The first three are in the order of extattn_type.
enum class Element : std::uint8_t { f32, bf16, f16, boolean, other };

struct Tensor {
  const void* data;
  Shape shape;
  Element element;
};
using Inputs = std::array<std::optional<Tensor>, kInputs>;

struct Host {
  extattn_thread_pool pool;
  int threads;  // 0: as many as there are CPUs
  extattn_precision precision;
  bool has_constant_weights;
};

// Several threads may run one at once.
class Node {
 public:
  explicit Node(const Attributes& attributes);

  // It checks the inputs. y has x's type.
  [[nodiscard]] Shape output_shape(const Inputs& inputs) const;
  void run(const Inputs& inputs, void* y, const Host& host) const;

 private:
  [[nodiscard]] extattn_ea_config config_for(const Inputs& inputs) const;
  [[nodiscard]] size_t memory_rank() const;
  [[nodiscard]] const Operator& operator_for(const extattn_ea_config& config,
                                             const extattn_options& options) const;

  extattn_ea_config form_{};
  double eps_;
  bool channels_first_;
  std::optional<extattn_precision> precision_;
  mutable std::mutex mutex_;
  // By their sizes, precision and threads. Constant weights are packed in theirs.
  mutable std::map<std::tuple<size_t, size_t, size_t, int, int>, Operator> operators_;
};

}  // namespace extattn::plugins
