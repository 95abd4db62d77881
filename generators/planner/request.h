// Reads and checks the arguments of extattn_add_operator(). The runtime's own code checks the form.
#pragma once

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "generators/planner/schedule.h"
#include "runtime/common/form.h"

namespace extattn::plan {

class Request {
 public:
  std::string name;
  Names targets;  // fastest first
  // Each argument under its name in lower case. A size that is not fixed is 0.
  Settings settings;

  Request(const std::string& triple, const Names& words) : name(words.at(0)) {
    const auto is_letter = [](char each) {
      return std::isalpha(static_cast<unsigned char>(each)) != 0;
    };
    if (!is_letter(name[0]) || (in_case(std::tolower, name) + "_").starts_with("extattn_") ||
        !std::ranges::all_of(name, [&](char each) {
          return is_letter(each) || each == '_' || (each >= '0' && each <= '9');
        })) {
      refuse("its name must be a C identifier that starts with a letter, and not with extattn");
    }
    sort_by_keyword(words);
    read_targets(triple);
    read_settings();
    check_form();
    check_hardware();
  }

  [[nodiscard]] size_t size(const std::string& setting) const {
    return std::strtoull(settings.at(setting).c_str(), nullptr, 10);
  }
  [[nodiscard]] bool is(const std::string& setting, const std::string& value) const {
    return settings.at(setting) == value;
  }
  [[nodiscard]] Arithmetic precision() const {
    return static_cast<Arithmetic>(index_of(runtime::kPrecisionNames, "precision"));
  }

  // As the runtime will see it, with these sizes in place of those that are free. `factor` scales
  // the least number of channels that the heads allow.
  [[nodiscard]] runtime::Form form(size_t factor = 1, size_t slots = 1) const {
    const bool divides = !is("head_mode", "full");
    const size_t least = std::lcm(divides ? size("heads") : 1, size("sa_heads"));
    const size_t free =
        divides && size("out_channels") != 0 ? size("out_channels") : least * factor;
    const size_t channels = size("channels") != 0 ? size("channels") : free;
    const double eps = std::strtod(settings.at("eps").c_str(), nullptr);
    const extattn_hybrid_config config{
        .ea = {.channels = channels,
               .slots = size("slots") != 0 ? size("slots") : slots,
               .norm = static_cast<extattn_norm>(index_of(kNormNames, "norm")),
               .heads = size("heads"),
               .head_mode =
                   static_cast<extattn_head_mode>(index_of(runtime::kHeadModeNames, "head_mode")),
               .out_channels = size("out_channels"),
               .eps = &eps},
        .sa = {.channels = channels, .heads = size("sa_heads")},
        .over = static_cast<extattn_low_pass>(index_of(kLowPassNames, "over")),
        .grid_height = size("grid_height"),
        .grid_width = size("grid_width")};
    runtime::Form made;
    extattn_weights weights{};
    const auto read = [&](const auto& part) {
      if (runtime::read(part, made, weights) != EXTATTN_OK) refuse(extattn_last_error());
    };
    if (is("form", "ea")) read(config.ea);
    if (is("form", "sa")) read(config.sa);
    if (is("form", "hybrid")) read(config);
    return made;
  }

  // The one among these for a target, or the shipped one.
  [[nodiscard]] Schedule schedule_for(const std::string& target,
                                      const std::vector<Schedule>& schedules) const {
    Schedule found;
    for (const Schedule& each : schedules) {
      if (!has(targets, each.target))
        refuse("the schedule " + each.file + " is for target " + each.target +
               ", which is not among its TARGETS");
      if (each.target != target) continue;
      if (!found.file.empty()) refuse("it has two schedules for target " + target);
      for (const char* held : {"form", "precision", "norm", "heads", "head_mode", "sa_heads",
                               "tokens", "channels", "out_channels", "slots"}) {
        const std::string tuned = look_up(each.workload, held, "0");
        if (!is(held, "0") && tuned != "0" && !is(held, tuned)) {
          refuse("the schedule " + each.file + " was tuned for " + in_case(std::toupper, held) +
                 " " + tuned + ", not " + settings.at(held));
        }
      }
      found = each;
    }
    return found;
  }

 private:
  static constexpr std::array kLowPassNames{"tokens", "channels", "grid"};

  template <typename Choices>
  [[nodiscard]] size_t index_of(const Choices& choices, const std::string& setting) const {
    return std::ranges::find(choices, settings.at(setting)) - choices.begin();
  }

  void sort_by_keyword(const Names& words) {
    const Names flags{"CALL_OPTIONS", "SCALE_BY_TOKENS"};
    const Names lists{"TARGETS", "SCHEDULE"};
    const Names keywords =
        flags + lists + Names{"FORM",      "PRECISION",    "TOKENS",     "CHANNELS",
                              "SLOTS",     "OUT_CHANNELS", "NORM",       "HEADS",
                              "HEAD_MODE", "EPS",          "SA_HEADS",   "WINDOW",
                              "OVER",      "GRID_HEIGHT",  "GRID_WIDTH", "THREADS"};
    std::string keyword;
    for (size_t i = 1; i < words.size(); ++i) {
      if (has(keywords, words[i])) {
        keyword = words[i];
        if (!has(lists, keyword)) given_.erase(keyword);
        given_.try_emplace(keyword);
      } else if (keyword.empty() || has(flags, keyword) ||
                 (!has(lists, keyword) && !given_[keyword].empty())) {
        refuse("unknown argument " + words[i]);
      } else {
        given_[keyword].push_back(words[i]);
      }
    }
    for (const auto& [each, values] : given_) {
      if (values.empty() && !has(flags, each)) refuse(each + " has no value");
    }
    for (const std::string& flag : flags)
      settings[in_case(std::tolower, flag)] = given_.contains(flag) ? "true" : "false";
  }

  void read_targets(const std::string& triple) {
    Names known;
    for (const CpuTarget& target : cpu_targets()) {
      if (triple.starts_with(target.architecture + "-64-")) known.push_back(target.name);
    }
    if (triple.starts_with("hexagon")) known = {"hexagon"};
    if (known.empty()) refuse("there is no target for " + triple);
    const Names wanted = given_.contains("TARGETS") ? given_["TARGETS"] : known;
    if (triple.ends_with("-64-linux")) known.emplace_back("cuda");
    const auto unknown = std::ranges::find_if(
        wanted, [&](const std::string& target) { return !has(known, target); });
    if (unknown != wanted.end())
      refuse("a build for " + triple + " has the targets " + join(known, ", ") + ", not \"" +
             *unknown + "\"");
    std::ranges::copy_if(known, std::back_inserter(targets),
                         [&](const std::string& target) { return has(wanted, target); });
    if (has(targets, "cuda") && targets.size() > 1)
      refuse("cuda needs an operator of its own, without CPU targets");
  }

  const std::string& read(const std::string& keyword, const std::string& otherwise) {
    return settings[in_case(std::tolower, keyword)] =
               given_.contains(keyword) ? given_[keyword].front() : otherwise;
  }

  template <typename Choices>
  void read_choice(const std::string& keyword, const Choices& choices, size_t usual = 0) {
    const Names names(choices.begin(), choices.end());
    const std::string& value = read(keyword, names[usual]);
    if (!has(names, value))
      refuse(keyword + " must be one of " + join(names, ", ") + ", not \"" + value + "\"");
  }

  void read_size(const std::string& keyword, size_t least, size_t most,
                 const std::string& otherwise) {
    const std::string& value = read(keyword, otherwise);
    const size_t number = std::strtoull(value.c_str(), nullptr, 10);
    if (given_.contains(keyword) &&
        (std::to_string(number) != value || number < least || number > most)) {
      refuse(keyword + " must be a whole number from " + std::to_string(least) + " to " +
             std::to_string(most) + ", not \"" + value + "\"");
    }
  }

  void read_settings() {
    read_choice("PRECISION", runtime::kPrecisionNames,
                has(targets, "hexagon") ? EXTATTN_INT8 : EXTATTN_F32);
    read_choice("FORM", Names{"ea", "sa", "hybrid"});
    read_choice("NORM", kNormNames);
    read_choice("HEAD_MODE", runtime::kHeadModeNames);
    read_choice("OVER", kLowPassNames);
    read_size("TOKENS", 1, runtime::kMaxTokens, "0");
    read_size("WINDOW", 0, runtime::kMaxTokens, "");
    read_size("THREADS", 0, 1024, "1");
    for (const char* keyword : {"CHANNELS", "SLOTS", "GRID_HEIGHT", "GRID_WIDTH"})
      read_size(keyword, 1, runtime::kMaxWidth, "0");
    read_size("OUT_CHANNELS", 1, runtime::kMaxWidth, settings["channels"]);
    for (const char* keyword : {"HEADS", "SA_HEADS"})
      read_size(keyword, 1, runtime::kMaxWidth, "1");
    const std::string& eps = read("EPS", "1e-9");
    double number = 0;
    char* end = nullptr;
    if (eps.find_first_not_of("0123456789.eE+-") == std::string::npos)
      number = std::strtod(eps.c_str(), &end);
    if (end != eps.c_str() + eps.size() || !std::isfinite(number) || number < 0)
      refuse("EPS must be a number that is finite and at least 0, not \"" + eps + "\"");
  }

  void check_form() const {
    const auto only_for = [&](const Names& forms, const Names& keywords) {
      for (const std::string& keyword : keywords) {
        if (given_.contains(keyword) && !has(forms, settings.at("form")))
          refuse("FORM " + settings.at("form") + " takes no " + keyword);
      }
    };
    only_for({"ea", "hybrid"}, {"SLOTS", "NORM", "HEADS", "HEAD_MODE", "EPS", "SCALE_BY_TOKENS"});
    only_for({"sa", "hybrid"}, {"SA_HEADS", "WINDOW"});
    only_for({"ea"}, {"OUT_CHANNELS"});
    only_for({"hybrid"}, {"OVER", "GRID_HEIGHT", "GRID_WIDTH"});
    static_cast<void>(form());
    const size_t grid_tokens = size("grid_height") * size("grid_width");
    if (grid_tokens != 0 && size("tokens") != 0 && size("tokens") != grid_tokens) {
      refuse("a grid of " + settings.at("grid_height") + " x " + settings.at("grid_width") +
             " needs " + std::to_string(grid_tokens) + " TOKENS, not " + settings.at("tokens"));
    }
  }

  void check_hardware() const {
    const std::string& asked = settings.at("precision");
    if (has(targets, "cuda")) {
      if (asked != "f32") refuse("target cuda runs only f32, not " + asked);
      if (size("slots") > kMostGpuSlots)
        refuse("target cuda takes at most " + std::to_string(kMostGpuSlots) + " slots, not " +
               settings.at("slots"));
      return;
    }
    if (has(targets, "hexagon")) {
      if (asked != "int8") refuse("target hexagon runs only int8, not " + asked);
      if (std::max(size("channels"), size("slots")) > kMostFixedTerms)
        refuse("target hexagon takes at most " + std::to_string(kMostFixedTerms) +
               " channels or slots");
      return;
    }
    for (const CpuTarget& target : cpu_targets()) {
      if (has(targets, target.name) &&
          std::ranges::count(target.sets, precision(), &ProductSet::arithmetic) > 0) {
        return;
      }
    }
    refuse("none of its targets (" + join(targets, ", ") + ") has " + asked + " instructions");
  }

  std::map<std::string, Names> given_;
};

}  // namespace extattn::plan
