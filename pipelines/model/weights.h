// A model's tensors by the names of docs/model-format.md.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "pipelines/model/safetensors.h"

namespace extattn::model {

// Reads a file in extattn's own format, unless a subclass translates another.
class Weights {
 public:
  using Observer = std::function<void(const std::string& name, const Shape&, const float* values)>;

  explicit Weights(Safetensors& file) : file_(&file) {}
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  virtual ~Weights() = default;

  // It is shown each tensor that is taken from now on.
  void show_to(Observer observer) { observer_ = std::move(observer); }

  std::vector<float> take(const std::string& name, const Shape& shape) {
    std::vector<float> values = read(name, shape);
    count_ += values.size();
    if (observer_) observer_(name, shape, values.data());
    return values;
  }

  // Empty if the model has no such tensor.
  std::vector<float> take_if_present(const std::string& name, const Shape& shape) {
    return has(name) ? take(name, shape) : std::vector<float>{};
  }

  // The values taken so far.
  [[nodiscard]] std::size_t count() const { return count_; }

 protected:
  [[nodiscard]] Safetensors& file() const { return *file_; }

 private:
  [[nodiscard]] virtual bool has(const std::string& name) const { return file_->has(name); }

  virtual std::vector<float> read(const std::string& name, const Shape& shape) {
    std::vector<float> values;
    file_->take(name, shape, values);
    return values;
  }

  Safetensors* file_;
  Observer observer_;
  std::size_t count_ = 0;
};

}  // namespace extattn::model
