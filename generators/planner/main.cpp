// Plans a build while CMake configures it, and prints the plan as CMake code.
//
//   planner TRIPLE library SANITIZER [TARGET...] [--schedule FILE WORD...]...
//   planner TRIPLE operator NAME [ARGUMENT...] [--schedule FILE WORD...]...
#include "generators/planner/accelerators.h"
#include "generators/planner/cpu_operator.h"

namespace extattn::plan {
namespace {

// A schedule's tiles become the first choice of its target.
void add_tuned_tiles(Schedule& schedule, CpuTarget& target) {
  const Names picked = schedule.declare_tiles({}, possible_tiles(target, 0));
  const std::string precision = look_up(schedule.workload, "precision", "f32");
  for (ProductSet& set : target.sets) {
    const auto own = static_cast<size_t>(precision_of(set.arithmetic));
    if (precision == runtime::kPrecisionNames[own]) put_first(picked, set.tiles, target.lanes, set);
  }
}

// An instrumented tile is slow to compile, and all of a set's tiles come from the same code.
void instrument(CpuTarget& target, const std::string& sanitizer) {
  target.features.push_back(sanitizer.substr(0, 1) + "san");
  for (ProductSet& set : target.sets) {
    set.tiles = {set.tiles.back()};
    if (!set.attend_tiles.empty()) set.attend_tiles = {set.attend_tiles.back()};
  }
}

void plan_library(const std::string& triple, const Names& words, std::vector<Schedule>& schedules) {
  std::vector<CpuTarget> targets = cpu_targets();
  std::erase_if(targets,
                [&](const CpuTarget& each) { return !triple.starts_with(each.architecture); });
  Names known;
  for (const CpuTarget& target : targets) known.push_back(target.name);
  const Names wanted(words.begin() + 1, words.end());
  for (const std::string& name : wanted) {
    if (!has(known, name))
      refuse("EXTATTN_CPU_TARGETS may hold " + join(known, ", ") + ", not " + name);
  }

  GpuBuild gpu;
  Schedule for_hexagon;
  for (Schedule& schedule : schedules) {
    Names& tiles = gpu.tiles_of(look_up(schedule.workload, "form", "ea"));
    if (schedule.target == "cuda")
      tiles = without_repeats(GpuBuild::declare_tiles(schedule) + tiles);
    if (schedule.target == "hexagon") for_hexagon = schedule;
    for (CpuTarget& target : targets) {
      if (target.name == schedule.target) add_tuned_tiles(schedule, target);
    }
  }
  gpu.print();
  print_hexagon(for_hexagon);

  CpuTables tables("extattn", kNetworkKernels);
  Names libraries;
  for (CpuTarget& target : targets) {
    // The last runs on every CPU, so it always stays.
    if (!wanted.empty() && !has(wanted, target.name) && target.name != known.back()) continue;
    if (words[0] != "none") instrument(target, words[0]);
    tables.add({target, libraries.emplace_back("extattn_" + target.name)});
  }
  if (triple.starts_with("hexagon")) {
    tables.add({{"scalar", "hexagon", kHexagonFeatures, 1},
                libraries.emplace_back("extattn_scalar_floats"),
                kScalarKernels});
  }
  set_list("extattn_cpu_libraries", libraries);
  tables.print();
}

// The autoschedulers are the tuner's baselines. They need every size, and make a whole operator.
Names engines_for(const Request& request) {
  const bool is_simple = request.is("form", "ea") && request.is("precision", "f32") &&
                         request.is("threads", "1") && request.is("call_options", "false") &&
                         request.size("tokens") != 0 && request.size("channels") != 0 &&
                         request.size("slots") != 0 && request.targets.size() == 1 &&
                         !has({"cuda", "hexagon"}, request.targets[0]);
  return is_simple ? Names{"library", "Adams2019", "Mullapudi2016"} : Names{"library"};
}

void plan_operator(const Request& request, const std::vector<Schedule>& schedules) {
  for (const auto& [name, value] : request.settings) set_variable("op_" + name, value);
  set_list("op_targets", request.targets);
  CpuTables tables(request.name + "_extattn");
  std::string declared;
  for (const std::string& name : request.targets) {
    Schedule schedule = request.schedule_for(name, schedules);
    set_variable("op_engine", schedule.declare("engine", {engines_for(request)}));
    if (name == "hexagon") print_hexagon(schedule);
    if (name == "cuda") {
      GpuBuild gpu;
      gpu.fit_to(request, schedule);
      gpu.print();
    }
    for (const CpuTarget& target : cpu_targets()) {
      if (target.name != name) continue;
      tables.add(CpuOperator(request, target, schedule).build());
      set_list("op_features", target.features);
    }
    declared += schedule.declared;
  }
  tables.print();
  set_variable("op_parameters", declared);
}

void plan(const Names& arguments) {
  Names words;
  std::vector<Schedule> schedules;
  for (size_t i = 2; i < arguments.size(); ++i) {
    if (arguments[i] == "--schedule") {
      schedules.emplace_back().file = arguments.at(++i);
    } else {
      schedules.empty() ? words.push_back(arguments[i]) : schedules.back().read(arguments[i]);
    }
  }
  for (Schedule& schedule : schedules) schedule.check();
  if (arguments.at(1) == "library") {
    plan_library(arguments[0], words, schedules);
    return;
  }
  try {
    plan_operator({arguments[0], words}, schedules);
  } catch (const std::invalid_argument& error) {
    refuse("cannot generate " + words.at(0) + ": " + error.what());
  }
}

}  // namespace
}  // namespace extattn::plan

int main(int count, char** arguments) {
  try {
    extattn::plan::plan({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
