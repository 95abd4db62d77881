// The `extattn` command: reads the arguments and runs one of commands.h.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <optional>

#include "pipelines/command/commands.h"
#include "pipelines/command/interrupts.h"
#include "pipelines/command/output.h"
#include "pipelines/error.h"
#include "pipelines/importers/pretrained.h"
#include "runtime/threads/threads.h"

namespace extattn::command {
namespace {

class Parser {
 public:
  Parser() {
    options_.model = bundled_model("imagenet");
    app_.set_version_flag("--version", extattn_version());
    app_.footer("Exit status: 0 all done, 1 some input failed, 2 wrong usage.");
    // A shell may have made the wrong argument from a file's name.
    app_.failure_message([](const CLI::App*, const CLI::Error& error) {
      return "extattn: " + printable(error.what()) + "\nRun with --help for more information.\n";
    });
    app_.require_subcommand(0, 1);

    CLI::App& classifying =
        add_with_classes("classify", "Print the likeliest classes of each image", classify);
    add_images(classifying);
    classifying
        .add_option("--min-probability", options_.min_probability, "Leave out less likely classes")
        ->check(CLI::Range(0.0, 1.0));
    CLI::Option* const maps =
        classifying
            .add_option("--maps", options_.maps,
                        "Draw the memory slots that matter most, into this folder")
            ->type_name("DIR");
    classifying.add_flag("--all-slots", options_.all_slots, "Draw every slot instead")->needs(maps);
    add_images(add_with_model("embed", "Print the features that the head reads", embed));
    CLI::App& evaluating = add_with_classes("eval", "Measure accuracy on labelled images", eval);
    add_decoding(evaluating);
    evaluating.add_option("folder", options_.inputs, "Holds a folder for each class")
        ->expected(1)
        ->allow_extra_args(false)
        ->required();
    evaluating
        .add_option("--slot-images", options_.slot_images,
                    "How many to give of the images that most excite each memory slot")
        ->check(CLI::Range(0, 100))
        ->capture_default_str();
    evaluating.add_option("--maps", options_.maps, "Draw those images, into this folder")
        ->type_name("DIR");
    add_with_classes("bench", "Time the model and, without --model, the standard workloads", bench)
        .add_option("--seconds", options_.seconds, "How long to time each")
        ->check(CLI::Range(0.0, 600.0))
        ->capture_default_str();
    add("info", "Show the version, the CPU and the targets", info);
  }

  ExitStatus run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      if (command_ == nullptr) throw CLI::RequiredError::Subcommand(1);
      if (options_.slot_images == 0 && !options_.maps.empty()) {
        throw CLI::ValidationError("--maps", "it needs --slot-images to be at least 1");
      }
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kWrongUsage;
    }
    if (runtime::choose_hardware(
            {.target = target_ ? target_->c_str() : nullptr, .precision = precision()},
            options_.hardware) != EXTATTN_OK) {
      complain(extattn_last_error());
      return kWrongUsage;
    }
    // A file or a model's folder of that name comes first. A folder of photos does not.
    if ((options_.model == "imagenet" || options_.model == "cifar10") &&
        !model::is_model(options_.model))
      options_.model = bundled_model(options_.model);
    // libheif writes its own account of a damaged file here. Ours go through stdio.
    std::cerr.setstate(std::ios::failbit);
    return command_(options_);
  }

 private:
  using Command = ExitStatus (*)(const Options&);

  [[nodiscard]] extattn_precision precision() const {
    const auto& names = runtime::kPrecisionNames;
    return static_cast<extattn_precision>(std::ranges::find(names, precision_) - names.begin());
  }

  CLI::App& add(const std::string& name, const std::string& summary, Command command) {
    CLI::App& app = *app_.add_subcommand(name, summary);
    app.callback([this, command] { command_ = command; });
    app.add_option("--target", target_,
                   "The kernels to run (default: the CPU's fastest; see `info`)");
    app.add_flag("--json", options_.json, "Print one JSON object a line");
    return app;
  }

  CLI::App& add_with_model(const std::string& name, const std::string& summary, Command command) {
    CLI::App& app = add(name, summary, command);
    app.add_option("--model", options_.model,
                   "imagenet (the default), cifar10, a model file, or a transformers or timm "
                   "model: its folder, or its name in the Hugging Face cache")
        ->each([this](const std::string&) { options_.model_given = true; });
    app.add_option("--size", options_.size,
                   "The side of the network's input (default: the model's)")
        ->check(CLI::Range(std::size_t{1}, model::kMaxInputSide));
    app.add_option("--precision", precision_, "The arithmetic of the matrix products")
        ->check(CLI::IsMember(std::vector<std::string>(runtime::kPrecisionNames.begin(),
                                                       runtime::kPrecisionNames.end())))
        ->capture_default_str();
    app.add_option("--threads", options_.threads, "The most to use (default: all CPUs)")
        ->check(CLI::Range(0, runtime::kMaxThreads));
    return app;
  }

  CLI::App& add_with_classes(const std::string& name, const std::string& summary, Command command) {
    CLI::App& app = add_with_model(name, summary, command);
    app.add_option("--labels", options_.labels, "A text file that names each class, one a line");
    app.add_option("--top", options_.top, "How many classes to give")
        ->check(CLI::Range(1, 1'000'000))
        ->capture_default_str();
    return app;
  }

  void add_decoding(CLI::App& app) {
    app.add_flag("--full-decode", options_.full_decode, "Decode large JPEGs at their full size");
  }

  void add_images(CLI::App& app) {
    app.add_option("images", options_.inputs,
                   "JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP or TIFF files, or folders")
        ->required();
    app.add_flag("--csv", options_.csv, "Print a table, with a row for each image")
        ->excludes("--json");
    add_decoding(app);
  }

  CLI::App app_{"Classifies images with External Attention.", "extattn"};
  Options options_;
  std::optional<std::string> target_;
  std::string precision_ = "f32";
  Command command_ = nullptr;
};

// With no allocation.
void complain_of_memory() { std::fprintf(stderr, "extattn: %s\n", kOutOfMemory); }

// Memory can run out where nothing may throw, as in a JSON value's destructor, and even the
// exception may find no room.
[[noreturn]] void on_terminate() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
  } catch (...) {
    errno = 0;
  }
  if (errno != ENOMEM) std::abort();
  complain_of_memory();
  std::_Exit(kSomeInputFailed);
}

// Before the static objects, which allocate.
[[gnu::constructor(101)]] void handle_termination() { std::set_terminate(on_terminate); }

}  // namespace
}  // namespace extattn::command

int main(int argc, char** argv) {
  namespace command = extattn::command;
  // A closed pipe or a limit on a file's size is then an error like any other failed write.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  command::handle_interrupts();
  // A full buffer would be written in the middle of a line.
  static std::array<char, 1 << 16> buffer;
  std::setvbuf(stdout, buffer.data(), _IOLBF, buffer.size());
  try {
    const command::ExitStatus status = command::Parser().run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    command::complain("cannot write the output");
  } catch (const extattn::Error& error) {
    command::complain(error.what());
  } catch (const std::exception& error) {
    if (extattn::is_out_of_memory(error)) {
      command::complain_of_memory();
    } else {
      command::complain(error.what());
    }
  }
  return command::kSomeInputFailed;
}
