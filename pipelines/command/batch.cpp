#include "pipelines/command/batch.h"

#include <unistd.h>

#include <array>
#include <condition_variable>
#include <cstdio>
#include <exception>
#include <map>
#include <mutex>
#include <optional>

#include "pipelines/command/output.h"
#include "pipelines/error.h"
#include "pipelines/image/read_image.h"
#include "runtime/threads/threads.h"

namespace extattn::command {
namespace {

// Hands out entries, and reports their outcomes in order.
class Queue {
 public:
  Queue(const image::Listing& listing, const Handlers& handlers)
      : listing_(&listing),
        handlers_(&handlers),
        shares_terminal_(handlers.report_prints && isatty(STDOUT_FILENO) != 0),
        progress_(listing.size()) {}

  std::optional<std::size_t> next() {
    std::unique_lock lock(mutex_);
    caught_up_.wait(lock, [&] { return failure_ || started_ - reported_ < kMostUnreported; });
    if (failure_ || started_ == listing_->size() || std::ferror(stdout) != 0) return std::nullopt;
    return started_++;
  }

  void deliver(std::size_t index, Outcome outcome) {
    const std::scoped_lock lock(mutex_);
    early_.emplace(index, std::move(outcome));
    while (const auto due = early_.extract(reported_)) {
      const bool failed = due.mapped().failed();
      if (failed || shares_terminal_) progress_.erase();
      if (failed) {
        complain(listing_->path(reported_) + ": " + due.mapped().error);
        status_ = kSomeInputFailed;
      }
      handlers_->report(reported_++, due.mapped());
    }
    progress_.show(reported_ + early_.size());
    caught_up_.notify_all();
  }

  // Ends the run. An exception must not leave a worker.
  void abandon(std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::move(failure);
    caught_up_.notify_all();
  }

  // Once the workers are done. Throws what ended the run, if anything did.
  [[nodiscard]] ExitStatus status() const {
    if (failure_) std::rethrow_exception(failure_);
    return status_;
  }

 private:
  // Behind one slow file, outcomes would otherwise pile up.
  static constexpr std::size_t kMostUnreported = 4096;

  const image::Listing* listing_;
  const Handlers* handlers_;
  bool shares_terminal_;
  std::mutex mutex_;
  std::condition_variable caught_up_;
  ProgressBar progress_;
  std::map<std::size_t, Outcome> early_;  // those that finished before their turn
  std::size_t started_ = 0;
  std::size_t reported_ = 0;
  ExitStatus status_ = kDone;
  std::exception_ptr failure_;
};

}  // namespace

ExitStatus classify_all(const model::Classifier& classifier, const image::Listing& listing,
                        const Options& options, const Handlers& handlers) {
  if (listing.skipped() > 0) {
    complain("files skipped because they are not images: " + std::to_string(listing.skipped()));
  }
  if (listing.skipped_sheets() > 0) {
    complain("files skipped because --maps drew them: " + std::to_string(listing.skipped_sheets()));
  }
  runtime::Threads threads;
  check(threads.init(options.threads));
  const runtime::Team team = threads.team().at_most(listing.size());
  const runtime::Team helpers = team.size() == 1 ? threads.team() : runtime::Team{};

  const std::size_t least_side =
      options.full_decode ? image::kInFull : classifier.config().preprocessing.least_decoded_side();
  const auto classify_one = [&](std::size_t index, Workspace& workspace) -> Outcome {
    if (const std::string* problem = listing.problem(index)) return {.error = *problem};
    try {
      const image::Image image = image::read_image(listing.path(index), least_side);
      const std::array<model::Photo, 1> photo{image.pixels};
      if (handlers.embeds) return {.embedding = classifier.embed(photo, workspace, helpers)};
      std::vector<float> attention;
      Outcome outcome{classifier.classify(photo, options.top, workspace, helpers,
                                          handlers.inspect ? &attention : nullptr)};
      if (const auto least = options.min_probability) {
        std::erase_if(outcome.top, [&](const auto& each) { return each.probability < *least; });
      }
      if (handlers.inspect) outcome.maps = handlers.inspect(index, attention);
      return outcome;
    } catch (const std::exception& error) {
      return {.error = is_out_of_memory(error) ? kOutOfMemory : error.what()};
    }
  };

  // Files differ in cost, so each worker takes the next one as it comes free.
  Queue queue(listing, handlers);
  team.parallel_for(team.size(), 1, [&](std::size_t, runtime::Range) {
    Workspace workspace;
    try {
      while (const auto index = queue.next()) {
        queue.deliver(*index, classify_one(*index, workspace));
      }
    } catch (...) {
      queue.abandon(std::current_exception());
    }
  });
  return queue.status();
}

}  // namespace extattn::command
