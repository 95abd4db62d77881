// A model's tensors by the names of docs/formats.md.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "pipelines/graph/graph.h"
#include "pipelines/model/safetensors.h"

namespace extattn::model {

// Reads a file as it is, unless a subclass changes the values.
class Weights : public WeightSource {
 public:
  using Observer = std::function<void(const std::string& name, const Shape&, const float* values)>;

  explicit Weights(Safetensors& file, Naming in_file = std::identity{})
      : file_(&file), in_file_(std::move(in_file)) {}

  // It is shown each tensor that is taken from now on.
  void show_to(Observer observer) { observer_ = std::move(observer); }

  [[nodiscard]] bool has(const std::string& name) const override {
    return file_->has(in_file_(name));
  }

  // Empty if the tensor is missing.
  [[nodiscard]] Shape shape(const std::string& name) const { return file_->shape(in_file_(name)); }

  void drop(const std::string& name) { file_->drop(in_file_(name)); }

  std::vector<float> take(const std::string& name, const Shape& shape) final {
    std::vector<float> values = read(name, shape);
    if (observer_) observer_(name, shape, values.data());
    return values;
  }

 protected:
  [[nodiscard]] Safetensors& file() const { return *file_; }

  virtual std::vector<float> read(const std::string& name, const Shape& shape) {
    std::vector<float> values;
    file_->take(in_file_(name), shape, values);
    return values;
  }

 private:
  Safetensors* file_;
  Naming in_file_;
  Observer observer_;
};

}  // namespace extattn::model
