#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "pipelines/graph/tensors.h"
#include "pipelines/input_file.h"

namespace extattn::model {

using Metadata = std::map<std::string, std::string>;

// Opening checks the whole header against the file. Tensors are then read one at a time.
class Safetensors {
 public:
  explicit Safetensors(const std::filesystem::path& path);

  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] bool has_metadata(const std::string& key) const { return metadata_.contains(key); }
  [[nodiscard]] const std::string& metadata(const std::string& key) const;

  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }

  [[nodiscard]] bool has_any_under(const std::string& prefix) const {
    const auto first = tensors_.lower_bound(prefix);
    return first != tensors_.end() && first->first.starts_with(prefix);
  }

  // Empty if the tensor is missing.
  [[nodiscard]] Shape shape(const std::string& name) const {
    return has(name) ? tensors_.at(name).shape : Shape{};
  }

  // Appends a tensor to `values`. Each can be taken once. It must have this shape and be finite.
  void take(const std::string& name, const Shape& shape, std::vector<float>& values);
  void drop(const std::string& name) { tensors_.erase(name); }

  void check_all_taken() const;

  struct Tensor {
    std::string dtype;
    Shape shape;
    std::size_t begin;
    std::size_t end;
  };

 private:
  InputFile file_;
  std::size_t data_start_ = 0;
  Metadata metadata_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace extattn::model
