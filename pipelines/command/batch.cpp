#include "pipelines/command/batch.h"

#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

#include "pipelines/command/output.h"
#include "pipelines/error.h"
#include "pipelines/image/read_image.h"
#include "runtime/threads.h"

namespace extattn::command {
namespace {

Outcome classify_one(const model::Classifier& classifier, const image::Entry& entry,
                     std::size_t top, Workspace& workspace, const runtime::Team& helpers) {
  if (!entry.problem.empty()) return {{}, entry.problem};
  try {
    return {classifier.classify(image::read_image(entry.path).pixels, top, workspace, helpers)};
  } catch (const std::exception& error) {
    return {{}, error.what()};
  }
}

}  // namespace

ExitStatus classify_all(const model::Classifier& classifier, const image::Listing& listing,
                        const Options& options, bool reports_print, const Report& report) {
  const std::vector<image::Entry>& entries = listing.entries;
  if (listing.skipped > 0) {
    complain("files skipped because they are not images: " + std::to_string(listing.skipped));
  }
  runtime::Threads threads;
  check(threads.init(options.threads));
  const bool shares_terminal = reports_print && isatty(STDOUT_FILENO) != 0;

  std::mutex mutex;
  ProgressBar progress(entries.size());
  std::map<std::size_t, Outcome> early;  // those that finished before their turn
  std::size_t reported = 0;
  ExitStatus status = kDone;
  const auto deliver = [&](std::size_t index, Outcome outcome) {
    const std::scoped_lock lock(mutex);
    early.emplace(index, std::move(outcome));
    while (const auto due = early.extract(reported)) {
      const bool failed = due.mapped().top.empty();
      if (failed || shares_terminal) progress.erase();
      if (failed) {
        complain(entries[reported].path + ": " + due.mapped().error);
        status = kSomeInputFailed;
      }
      report(reported++, due.mapped());
    }
    progress.show(reported + early.size());
  };

  // Files differ in cost, so each worker takes the next one as it comes free.
  std::atomic<std::size_t> next = 0;
  const runtime::Team team = threads.team().at_most(entries.size());
  const runtime::Team helpers = team.size() == 1 ? threads.team() : runtime::Team{};
  team.share(team.size(), 1, [&](std::size_t, runtime::Range) {
    Workspace workspace;
    for (std::size_t index = next++; index < entries.size(); index = next++) {
      deliver(index, classify_one(classifier, entries[index], options.top, workspace, helpers));
    }
  });
  return status;
}

}  // namespace extattn::command
