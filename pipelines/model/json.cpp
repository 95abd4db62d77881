#include "pipelines/model/json.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <sstream>

namespace extattn::model {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxDepth = 16;
constexpr std::size_t kMaxValues = 1'000'000;

// Reads the text once without building anything.
class Inspector final : public json::json_sax_t {
 public:
  explicit Inspector(std::string what) : what_(std::move(what)) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& key) override {
    if (!keys_.back().insert(key).second) throw Error(what_ + " has the key \"" + key + "\" twice");
    return true;
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    throw Error(what_ + " is not valid JSON at byte " + std::to_string(byte));
  }

 private:
  bool count() {
    if (++values_ > kMaxValues) {
      throw Error(what_ + " holds more than " + std::to_string(kMaxValues) + " values");
    }
    return true;
  }

  bool enter() {
    if (keys_.size() == kMaxDepth) {
      throw Error(what_ + " is nested more than " + std::to_string(kMaxDepth) + " deep");
    }
    keys_.emplace_back();
    return count();
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::string what_;
  std::vector<std::set<std::string>> keys_;  // for each open object or array
  std::size_t values_ = 0;
};

std::string span_text(std::size_t least, std::size_t most) {
  return std::to_string(least) + (least == most ? "" : " to " + std::to_string(most));
}

// nlohmann's destructor allocates a list of a container's items, so it would end the process when
// memory runs out. An empty container needs no list.
// NOLINTNEXTLINE(misc-no-recursion): at most kMaxDepth deep.
void empty(json& value) noexcept {
  if (auto* const array = value.get_ptr<json::array_t*>()) {
    for (json& item : *array) empty(item);
    array->clear();
  } else if (auto* const object = value.get_ptr<json::object_t*>()) {
    for (auto& [key, item] : *object) empty(item);
    object->clear();
  }
}

}  // namespace

// Delegating makes the destructor run if parsing throws, and >> builds the value in place.
Document::Document(std::string text, const std::string& what) : Document() {
  Inspector inspector(what);
  json::sax_parse(text, &inspector);
  std::istringstream stream(std::move(text));
  stream >> root_;
}

Document::~Document() { empty(root_); }

Field Field::operator[](const std::string& key) const {
  if (!value_->is_object()) refuse("an object");
  const auto found = value_->find(key);
  if (found == value_->end()) throw Error(path_ + " has no \"" + key + "\"");
  return {*found, path_ + "." + key};
}

std::optional<Field> Field::find(const std::string& key) const {
  if (!value_->is_object()) refuse("an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return Field(*found, path_ + "." + key);
}

std::vector<Field> Field::elements(std::size_t least, std::size_t most) const {
  if (!value_->is_array() || value_->size() < least || value_->size() > most) {
    refuse("a list of " + span_text(least, most) + " items");
  }
  std::vector<Field> fields;
  for (const json& element : *value_) {
    fields.emplace_back(element, path_ + "[" + std::to_string(fields.size()) + "]");
  }
  return fields;
}

std::size_t Field::integer(std::size_t least, std::size_t most) const {
  if (!value_->is_number_unsigned() || value_->get<std::size_t>() < least ||
      value_->get<std::size_t>() > most) {
    refuse("a whole number from " + span_text(least, most));
  }
  return value_->get<std::size_t>();
}

std::size_t Field::integer_or(const std::string& key, std::size_t otherwise, std::size_t least,
                              std::size_t most) const {
  const auto field = find(key);
  return field ? field->integer(least, most) : otherwise;
}

bool Field::flag_or(const std::string& key, bool otherwise) const {
  const auto field = find(key);
  if (field && !field->value_->is_boolean()) field->refuse("true or false");
  return field ? field->value_->get<bool>() : otherwise;
}

double Field::real(double least, double most) const {
  if (!value_->is_number() || value_->get<double>() < least || value_->get<double>() > most) {
    refuse("a number from " + json(least).dump() + " to " + json(most).dump());
  }
  return value_->get<double>();
}

float Field::number() const {
  if (!value_->is_number() || std::abs(value_->get<double>()) > std::numeric_limits<float>::max()) {
    refuse("a number that fits in f32");
  }
  return value_->get<float>();
}

float Field::positive_number() const {
  if (number() < std::numeric_limits<float>::min()) refuse("above zero");
  return number();
}

const std::string& Field::text() const {
  if (!value_->is_string()) refuse("a string");
  return value_->get_ref<const std::string&>();
}

std::vector<std::string> Field::keys() const {
  if (!value_->is_object()) refuse("an object");
  std::vector<std::string> all;
  for (const auto& item : value_->items()) all.push_back(item.key());
  return all;
}

void Field::allow_only(const std::vector<std::string_view>& keys) const {
  if (!value_->is_object()) refuse("an object");
  for (const auto& item : value_->items()) {
    if (!item.value().is_null() && std::ranges::find(keys, item.key()) == keys.end()) {
      throw Error(path_ + " has the unknown key \"" + item.key() + "\"");
    }
  }
}

void Field::refuse(const std::string& expected) const {
  constexpr std::size_t longest = 60;
  const std::string found = value_->dump(-1, ' ', true);
  throw Error(path_ + " must be " + expected + ", not " + found.substr(0, longest) +
              (found.size() > longest ? "..." : ""));
}

}  // namespace extattn::model
