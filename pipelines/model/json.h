// JSON from a file that anyone may have made.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipelines/error.h"

namespace extattn::model {

class Document {
 public:
  // Refuses duplicate keys, deep nesting and absurd sizes. `what` names the text in messages.
  Document(std::string text, const std::string& what);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;
  ~Document();

  [[nodiscard]] const nlohmann::json& root() const { return root_; }

 private:
  Document() = default;

  nlohmann::json root_;
};

// A value and the path to it, so that a mismatch says where it is and what was expected.
class Field {
 public:
  Field(const nlohmann::json& value, std::string path) : value_(&value), path_(std::move(path)) {}

  [[nodiscard]] Field operator[](const std::string& key) const;
  // Nothing if the key is absent or null.
  [[nodiscard]] std::optional<Field> find(const std::string& key) const;
  [[nodiscard]] bool holds_null(const std::string& key) const {
    return value_->contains(key) && !find(key);
  }
  [[nodiscard]] bool is_list() const { return value_->is_array(); }
  [[nodiscard]] bool is_object() const { return value_->is_object(); }
  [[nodiscard]] std::size_t size() const { return value_->size(); }
  [[nodiscard]] std::vector<Field> elements(std::size_t least, std::size_t most) const;
  [[nodiscard]] std::size_t integer(std::size_t least, std::size_t most) const;
  [[nodiscard]] std::size_t integer_or(const std::string& key, std::size_t otherwise,
                                       std::size_t least, std::size_t most) const;
  [[nodiscard]] bool flag_or(const std::string& key, bool otherwise) const;
  [[nodiscard]] double real(double least, double most) const;
  [[nodiscard]] float number() const;
  [[nodiscard]] float positive_number() const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] std::string as_json() const { return value_->dump(); }
  [[nodiscard]] std::vector<std::string> keys() const;

  template <typename T>
  [[nodiscard]] T one_of(const std::vector<std::pair<std::string_view, T>>& choices) const {
    std::string names;
    for (const auto& [name, choice] : choices) {
      if (name == text()) return choice;
      names.append(names.empty() ? "" : ", ").append(name);
    }
    refuse("one of " + names);
  }

  // `names` are in the order of the enum.
  template <typename Enum>
  [[nodiscard]] Enum named_in(std::span<const char* const> names) const {
    std::vector<std::pair<std::string_view, Enum>> choices;
    for (const char* name : names) choices.emplace_back(name, static_cast<Enum>(choices.size()));
    return one_of(choices);
  }

  template <typename Enum>
  [[nodiscard]] Enum named_or(const std::string& key, Enum otherwise,
                              std::span<const char* const> names) const {
    const auto field = find(key);
    return field ? field->named_in<Enum>(names) : otherwise;
  }

  // A key that nothing reads could be a setting that changes the result.
  void allow_only(const std::vector<std::string_view>& keys) const;

  [[noreturn]] void refuse(const std::string& expected) const;

 private:
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace extattn::model
