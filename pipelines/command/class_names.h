// Which label a class's folder names. python/extattn/train/class_names.py follows the same rules.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace extattn::command {

class ClassNames {
 public:
  // The labels must outlive this.
  explicit ClassNames(const std::vector<std::string>& labels);

  // The label spelt exactly so; failing that, those that differ only in case, Unicode form or
  // separators; failing that, those that list the name among synonyms, as "tabby, tabby cat" does.
  [[nodiscard]] std::set<std::string_view> meant_by(const std::string& name) const;

 private:
  using Index = std::map<std::string, std::set<std::string_view>>;

  std::set<std::string_view> exact_;
  Index whole_;
  Index synonyms_;
};

}  // namespace extattn::command
