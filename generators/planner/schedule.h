// A tuner's winner, and the parameters that the tuner may search. docs/tune.md describes the file.
#pragma once

#include <charconv>
#include <cstdlib>

#include "generators/planner/text.h"

namespace extattn::plan {

inline constexpr int kScheduleVersion = 2;

inline std::string tile_name(Tile tile, int lanes) {
  return std::to_string(tile.rows) + "x" + std::to_string(tile.vectors * lanes);
}

// ROWSxCOLUMNS. Anything else gives no rows.
inline Tile tile_named(const std::string& name, int lanes) {
  Tile tile{};
  const char* const end = name.data() + name.size();
  const char* const middle = std::from_chars(name.data(), end, tile.rows).ptr;
  if (middle != end) std::from_chars(middle + 1, end, tile.vectors);
  tile.vectors /= lanes;
  return tile_name(tile, lanes) == name ? tile : Tile{};
}

// Those whose accumulators and operands fit in the registers.
inline Names possible_tiles(const CpuTarget& target, int least_accumulators) {
  Names tiles;
  for (int rows = kMostTileRows; rows >= 2; rows /= 2) {
    for (int vectors = 1; vectors <= 6; ++vectors) {
      if (rows * vectors >= least_accumulators && (rows + 1) * vectors <= target.registers)
        tiles.push_back(tile_name({rows, vectors}, target.lanes));
    }
  }
  return tiles;
}

class Schedule {
 public:
  std::string file;
  std::string target;
  Settings workload;
  Settings parameters;

  // Takes one of the words that generators/planner.cmake makes of a file.
  void read(const std::string& word) {
    const size_t equals = word.find('=');
    const std::string key = word.substr(0, equals);
    const std::string value = word.substr(equals + 1);
    const std::string name = key.substr(key.find('.') + 1);
    if (key == "extattn_schedule") version_ = value;
    if (key == "target") target = value;
    if (key.starts_with("workload.")) workload[name] = value;
    if (key.starts_with("parameters.")) parameters[name] = value;
  }

  void check() {
    if (version_ == "1") {
      migrate_version_1();
    } else if (version_ != std::to_string(kScheduleVersion)) {
      refuse(file + " is a schedule of version " + version_ +
             ", and this extattn reads up to version " + std::to_string(kScheduleVersion));
    }
    const Names known{"engine", "tile",       "second_tile", "chunk_tokens",
                      "paired", "prefetches", "tile_rows",   "words_together"};
    for (const auto& [name, value] : parameters) {
      if (!has(known, name))
        refuse("the schedule " + file + " cannot be used: this extattn has no parameter \"" + name +
               "\"");
    }
  }

  struct Choices {
    Names searched;  // the default first
    Names also_allowed;
    Names when;  // an earlier parameter, and the values of it that give this one a say
  };

  // Gives the parameter's value, and adds its line to `declared`.
  std::string declare(const std::string& name, const Choices& choices) {
    const std::string value = look_up(parameters, name, choices.searched.front());
    if (!has(choices.searched + choices.also_allowed, value))
      refuse(name + " cannot be " + value + ", as it is in the schedule " + file);
    declared +=
        name + ": " + join(without_repeats(choices.searched)) + ": " + join(choices.when) + "\n";
    return value;
  }

  // The one or two tiles that it picks, or none for the shipped ones.
  Names declare_tiles(const Names& searched, const Names& allowed) {
    const std::string first = declare("tile", {Names{"shipped"} + searched, allowed});
    const std::string second =
        declare("second_tile", {Names{"none"} + searched, allowed, Names{"tile"} + searched});
    if (first == "shipped") return {};
    return second == "none" ? Names{first} : without_repeats({first, second});
  }

  std::string declared;

 private:
  // Version 1 had a second engine for fixed sizes, and tiles of more heights.
  void migrate_version_1() {
    std::erase_if(parameters, [](const auto& parameter) {
      const std::string& name = parameter.first;
      return name.starts_with("key_tile.") || name.starts_with("value_tile.") ||
             has({"in_lanes", "scales_values", "unroll", "tokens_outermost"}, name);
    });
    if (look_up(parameters, "engine", "") == "fused") parameters.erase("engine");
    for (const CpuTarget& cpu : cpu_targets()) {
      if (cpu.name != target) continue;
      for (auto& [name, value] : parameters) {
        const long tokens = std::strtol(value.c_str(), nullptr, 10);
        if (name == "chunk_tokens" && tokens > 0) {
          const long groups =
              std::clamp<long>(tokens / kTokenGroup, 1, kMostVectors * cpu.lanes / kTokenGroup);
          value = std::to_string(groups * kTokenGroup);
        }
        const Tile tile = tile_named(value, cpu.lanes);
        if (!name.ends_with("tile") || tile.rows == 0) continue;
        for (const int rows : {2, 4, kMostTileRows}) {
          const std::string nearer = tile_name({rows, tile.vectors}, cpu.lanes);
          if (rows <= tile.rows && has(possible_tiles(cpu, 0), nearer)) value = nearer;
        }
      }
    }
  }

  std::string version_;
};

}  // namespace extattn::plan
