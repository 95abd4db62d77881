// Prints the commands that compile a CPU's kernels, and the tables through which the runtime calls
// them. generators/cpu.cmake runs the one and writes the other.
#pragma once

#include <optional>

#include "generators/plan/kernels.h"
#include "generators/plan/normalisations.h"
#include "generators/planner/schedule.h"

namespace extattn::plan {

// What is compiled for one target.
struct CpuBuild {
  CpuTarget target;
  std::string library;
  std::optional<Names> kernels;  // the others are null in the tables; unset for all of them
  Names product_parameters;      // the generators'
  std::string chunk_tokens = "0";
};

inline std::string weigh_kernel(size_t kept, bool is_coarse) {
  return std::string("weigh_") + kKeptNames.at(kept) + (is_coarse ? "_coarse" : "");
}

class CpuTables {
 public:
  explicit CpuTables(std::string prefix, Names network_kernels = {})
      : prefix_(std::move(prefix)), network_kernels_(std::move(network_kernels)) {}

  void add(const CpuBuild& build) {
    build_ = &build;
    const CpuTarget& target = build.target;
    Names sets(static_cast<size_t>(Arithmetic::count), "nullptr");
    for (const ProductSet& set : target.sets) {
      add(set);
      sets[static_cast<size_t>(set.arithmetic)] = "&" + set.name + "_products";
    }
    Names weigh;
    for (size_t kept = 0; kept < kKeptNames.size(); ++kept) {
      for (const bool is_coarse : {false, true}) {
        const bool has_use =
            !is_coarse || (kept != static_cast<size_t>(Kept::logits) && target.sets.size() > 1);
        weigh.push_back(has_use ? compile(weigh_kernel(kept, is_coarse), "weigh", target.name, {},
                                          {std::string("kept=") + kKeptNames[kept],
                                           is_coarse ? "is_coarse=true" : "is_coarse=false"})
                                : "nullptr");
      }
    }
    Names entries{'"' + target.name + '"',
                  "cpu::runs_" + target.name,
                  "PowerOfTwo(" + std::to_string(target.lanes) + ")",
                  build.chunk_tokens,
                  braced(sets),
                  braced(weigh)};
    for (const std::string& kernel : kTargetKernels + network_kernels_)
      entries.push_back(compile(kernel, kernel, target.name, {}, {}));
    targets_ += "    " + braced(entries) + ",\n";
    library_ = build.library;
  }

  void print() {
    const auto declare = [&](const std::string& kind, const Names& kernels) {
      std::string members;
      for (const std::string& kernel : kernels)
        members += join({"  signatures::", kernel, "* ", kernel, ";\n"}, "");
      set_variable(kind + "_members", members);
    };
    declare("tiled", kTiledKernels);
    declare("attend", {"attend"});
    declare("set", kSetKernels);
    declare("target", kTargetKernels + network_kernels_);
    Names programs{kProgram};
    if (!network_kernels_.empty()) programs.emplace_back(kNetworkProgram);
    std::string includes;
    for (const std::string& program : programs) {
      commands_ += join({"extattn_generate_signatures(", library_, program, ")\n"});
      includes += "#include \"" + program + "_signatures.h\"\n";
    }
    set_variable("cpu_includes", includes);
    set_variable("declarations", declarations_);
    set_variable("product_tables", products_);
    set_variable("target_table", targets_);
    std::printf("macro(extattn_compile_cpu_kernels)\n%sendmacro()\n", commands_.c_str());
  }

 private:
  static constexpr const char* kProgram = "extattn_generator";
  static constexpr const char* kNetworkProgram = "extattn_network_generator";

  static std::string braced(const Names& entries) { return "{" + join(entries, ", ") + "}"; }

  // Gives its entry in a table.
  std::string compile(const std::string& kernel, const std::string& generator,
                      const std::string& suffix, const Names& features, const Names& parameters) {
    if (build_->kernels && !has(*build_->kernels, kernel)) return "nullptr";
    const std::string name = prefix_ + "_" + kernel + "_" + suffix;
    const char* const program = has(kNetworkKernels, generator) ? kNetworkProgram : kProgram;
    const Names all_features = build_->target.features + features + Names{"large_buffers"};
    commands_ +=
        join({"extattn_generate(", build_->library, name, "PROGRAM", program, "GENERATOR",
              generator, "FEATURES", join(all_features), "PARAMETERS", join(parameters), ")\n"});
    declarations_ += "extattn::signatures::" + generator + " " + name + ";\n";
    return name;
  }

  // Gives a span.
  std::string add_tiles(const ProductSet& set, const std::string& type,
                        const std::vector<Tile>& tiles, const Names& kernels) {
    if (tiles.empty()) return "{}";
    const std::string name = set.name + "_" + kernels.front() + "_tiles";
    products_ += "inline constexpr " + type + " " + name + "[] = {\n";
    for (const Tile tile : tiles) {
      const std::string rows = std::to_string(tile.rows);
      const std::string vectors = std::to_string(tile.vectors);
      Names entries{braced({rows, vectors})};
      for (const std::string& kernel : kernels) {
        Names parameters{"numbers=" + set.numbers, "tile_rows=" + rows, "tile_vectors=" + vectors};
        if (kernel.starts_with("linear")) parameters = parameters + build_->product_parameters;
        entries.push_back(has_use_for(set, kernel)
                              ? compile(kernel, kernel,
                                        set.name + "_" + tile_name(tile, build_->target.lanes),
                                        set.adds, parameters)
                              : "nullptr");
      }
      products_ += "    " + braced(entries) + ",\n";
    }
    products_ += "};\n";
    return name;
  }

  void add(const ProductSet& set) {
    Names entries{'"' + set.name + '"',
                  "cpu::runs_" + set.name,
                  "Arithmetic{" + std::to_string(static_cast<int>(set.arithmetic)) + "}",
                  "PowerOfTwo(" + std::to_string(set.group) + ")",
                  add_tiles(set, "TileKernels", set.tiles, kTiledKernels),
                  add_tiles(set, "AttendKernels", set.attend_tiles, {"attend"})};
    for (const std::string& kernel : kSetKernels) {
      // A set without tiles serves only self-attention.
      const bool has_use =
          has_use_for(set, kernel) && (!set.tiles.empty() || kernel.starts_with("to_bfloat"));
      const Names features = kernel.starts_with("linear") ? set.adds : Names{};
      entries.push_back(
          has_use ? compile(kernel, kernel, set.name, features, {"numbers=" + set.numbers})
                  : "nullptr");
    }
    products_ += "inline constexpr Products " + set.name + "_products" + braced(entries) + ";\n";
  }

  std::string prefix_;
  Names network_kernels_;
  const CpuBuild* build_ = nullptr;
  std::string library_;
  std::string commands_;
  std::string declarations_;
  std::string products_;
  std::string targets_;
};

}  // namespace extattn::plan
