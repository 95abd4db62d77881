// The planner's words: its arguments, its refusals and the CMake code that it prints.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

#include "generators/plan/targets.h"

namespace extattn::plan {

using Settings = std::map<std::string, std::string>;

[[noreturn]] inline void refuse(const std::string& reason) { throw std::invalid_argument(reason); }

inline bool has(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

inline Names operator+(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Names without_repeats(const Names& names) {
  Names distinct;
  for (const std::string& name : names) {
    if (!has(distinct, name)) distinct.push_back(name);
  }
  return distinct;
}

inline std::string join(const Names& names, const std::string& separator = " ") {
  std::string all;
  for (size_t i = 0; i < names.size(); ++i) all += (i > 0 ? separator : "") + names[i];
  return all;
}

inline std::string in_case(int (*convert)(int), std::string text) {
  for (char& letter : text) letter = static_cast<char>(convert(static_cast<unsigned char>(letter)));
  return text;
}

inline std::string look_up(const Settings& settings, const std::string& name,
                           const std::string& otherwise) {
  const auto found = settings.find(name);
  return found != settings.end() ? found->second : otherwise;
}

inline void set_variable(const std::string& name, const std::string& value) {
  std::printf("set(%s [==[%s]==])\n", name.c_str(), value.c_str());
}

inline void set_list(const std::string& name, const Names& values) {
  set_variable(name, join(values, ";"));
}

}  // namespace extattn::plan
