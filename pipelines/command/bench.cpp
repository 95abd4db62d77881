#include <cstdio>
#include <fstream>

#include "pipelines/command/commands.h"
#include "pipelines/command/output.h"
#include "pipelines/error.h"
#include "pipelines/model/classifier.h"
#include "pipelines/timing/peak.h"
#include "pipelines/timing/workload.h"
#include "runtime/threads/threads.h"

namespace extattn::command {
namespace {

// The process's own. getrusage would count its parent's at the fork too.
std::size_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes * 1024;
}

class Bench {
 public:
  explicit Bench(const Options& options) : options_(&options) {
    check(threads_.init(options.threads));
  }

  void time_model(const model::Classifier& classifier, double load_ms) const {
    const model::Network& network = classifier.network();
    const model::Network::Summary& summary = network.summary();
    const auto input = timing::random_values(summary.input_floats, 1, 0);
    std::vector<float> logits(classifier.config().labels.size());
    Workspace workspace;
    std::vector<model::StageSeconds> passes;
    const bool on_cpu = options_->hardware.gpu == nullptr;
    Json line = time(
        "model", 2.0 * static_cast<double>(summary.multiply_adds - summary.skipped_multiply_adds),
        [&] { network.run(input, {logits}, workspace, threads_.team(), &passes.emplace_back()); });

    // A GPU's stages are only queued, so the clock says nothing of them.
    Json stages;
    for (std::size_t stage = 0; on_cpu && stage < model::kStageNames.size(); ++stage) {
      std::ranges::sort(passes, {}, [&](const model::StageSeconds& pass) { return pass[stage]; });
      stages[model::kStageNames[stage]] = 1e3 * passes[passes.size() / 2][stage];
    }
    line.update({{"model", options_->model},
                 {"load_ms", load_ms},
                 {"prepare_ms", time_preparing(classifier)},
                 {"stage_ms", stages},
                 {"peak_memory_bytes", peak_resident_bytes()},
                 {"workspace_bytes", network.workspace_bytes(threads_.team())},
                 {"parameters", summary.parameters},
                 {"tokens", summary.tokens},
                 {"multiply_adds", summary.multiply_adds},
                 {"block_multiply_adds", summary.block_multiply_adds}});
    print(line);
    if (!options_->json && options_->model_given) print_model(line);
  }

  void time_workload(const timing::Workload& workload) const {
    timing::PreparedCall call(workload, {.threads = options_->threads,
                                         .target = options_->hardware.name(),
                                         .precision = precision()});
    Json shape{{"B", workload.batch},
               {"N", workload.tokens},
               {"D", workload.channels},
               {"S", workload.slots}};
    if (workload.sa_heads > 0) shape["sa_heads"] = workload.sa_heads;
    Json line = time(workload.name, workload.flops(), [&] { call.run(); });
    line.update(shape);
    print(line);
  }

  void print_heading() const {
    std::printf("target %s, %s, threads %zu\n%-18s %12s %12s %9s %8s\n", options_->hardware.name(),
                runtime::kPrecisionNames[precision()], threads_.team().size(), "", "median ms",
                "best ms", "GFLOP/s", "of peak");
  }

 private:
  [[nodiscard]] extattn_precision precision() const { return options_->hardware.cpu.precision; }

  template <typename Run>
  [[nodiscard]] Json time(const std::string& name, double flops, const Run& run) const {
    const std::size_t threads = threads_.team().size();
    const bool has_peak = options_->hardware.gpu == nullptr;
    const double core_peak = has_peak ? timing::measure_peak_gflops(options_->hardware.cpu) : 0;
    const timing::Timing timed = timing::time_calls(run, options_->seconds);
    const double gflops = flops / timed.median_ms / 1e6;
    const double of_peak = has_peak ? gflops / (core_peak * static_cast<double>(threads)) : 0;
    return {{"name", name},
            {"median_ms", timed.median_ms},
            {"min_ms", timed.min_ms},
            {"p90_ms", timed.p90_ms},
            {"runs", timed.runs},
            {"gflops", gflops},
            {"of_peak", has_peak ? Json(of_peak) : Json()},
            {"target", options_->hardware.name()},
            {"threads", threads},
            {"precision", runtime::kPrecisionNames[precision()]}};
  }

  // From the pixels of a 640 x 480 photo to the network's input.
  [[nodiscard]] double time_preparing(const model::Classifier& classifier) const {
    constexpr model::Size size{640, 480};
    const std::vector<std::uint8_t> pixels(size.width * size.height * kColours, 128);
    const model::Photo photo{{pixels.data(), size.width * kColours}, size.width, size.height};
    return timing::time_calls([&] { return classifier.prepare({&photo, 1}, threads_.team()); }, 0)
        .median_ms;
  }

  void print(const Json& line) const {
    if (options_->json) {
      print_json(line);
    } else {
      std::printf("%-18s %12.4f %12.4f %9.1f", line["name"].get<std::string>().c_str(),
                  line["median_ms"].get<double>(), line["min_ms"].get<double>(),
                  line["gflops"].get<double>());
      if (!line["of_peak"].is_null()) std::printf(" %7.0f%%", 100 * line["of_peak"].get<double>());
      std::puts("");
    }
  }

  static void print_model(const Json& line) {
    const auto number = [&](const char* key) { return line[key].get<double>(); };
    for (const auto& stage : line["stage_ms"].items()) {
      std::printf("  %-16s %12.4f\n", stage.key().c_str(), stage.value().get<double>());
    }
    std::printf("%-18s %12.4f\n%-18s %12.4f\n", "prepare 640 x 480", number("prepare_ms"), "load",
                number("load_ms"));
    std::printf("peak memory %.1f MB, of which workspace %.1f MB\n",
                number("peak_memory_bytes") / 1e6, number("workspace_bytes") / 1e6);
    std::printf("%.0f tokens, %.2fM parameters, %.3fG multiply-adds\n", number("tokens"),
                number("parameters") / 1e6, number("multiply_adds") / 1e9);
  }

  const Options* options_;
  runtime::Threads threads_;
};

}  // namespace

ExitStatus bench(const Options& options) {
  const timing::Stopwatch loading;
  const model::Classifier classifier(options.model, options.labels, options.hardware, options.size);
  const double load_ms = 1e3 * loading.seconds();
  const Bench bench(options);
  if (!options.json) bench.print_heading();
  bench.time_model(classifier, load_ms);
  if (!options.model_given) {
    for (const timing::Workload& workload : timing::standard_workloads()) {
      if (std::ferror(stdout) != 0) break;
      bench.time_workload(workload);
    }
  }
  return kDone;
}

}  // namespace extattn::command
