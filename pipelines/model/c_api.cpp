// extattn/classifier.h: checks each argument, and turns exceptions into statuses.
#include <extattn/classifier.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "pipelines/error.h"
#include "pipelines/model/classifier.h"
#include "pipelines/model/hub_cache.h"
#include "pipelines/model/model_source.h"
#include "pipelines/model/spare_workspaces.h"
#include "runtime/threads/threads.h"

struct extattn_classifier {
  extattn::model::Classifier classifier;
  extattn::runtime::Threads threads;
  mutable extattn::model::SpareWorkspaces spares;
};

namespace extattn::model {
namespace {

using runtime::check_not_null;
using runtime::fail;
using runtime::Status;

template <typename Work>
Status guarded(const Work& work) {
  // A thread's first throw allocates its record of exceptions, and glibc aborts if `work` has left
  // no room for that. This allocates it now.
  [[maybe_unused]] const volatile int thrown = std::uncaught_exceptions();
  try {
    work();
    return EXTATTN_OK;
  } catch (const Error& error) {
    return fail(error.status(), "%s", error.what());
  } catch (const std::bad_alloc&) {
    return fail(EXTATTN_OUT_OF_MEMORY, "%s", kOutOfMemory);
  } catch (const std::exception& error) {
    return fail(EXTATTN_INVALID_ARGUMENT, "%s", error.what());
  }
}

Status check_has_head(const extattn_classifier* handle) {
  EXTATTN_TRY(check_not_null("classifier", handle));
  return guarded([&] { handle->classifier.require_head(); });
}

Photo as_photo(const extattn_image& image) {
  const auto format = static_cast<runtime::PixelFormat>(image.format);
  return {
      {image.pixels, image.line_bytes != 0 ? image.line_bytes : image.width * pixel_bytes(format)},
      image.width,
      image.height,
      format};
}

Status check_image(const extattn_image& image) {
  EXTATTN_TRY(runtime::check_choice("format", image.format, EXTATTN_BGRA));
  EXTATTN_TRY(runtime::check_image_size(image.width, image.height));
  EXTATTN_TRY(check_not_null("pixels", image.pixels));
  const std::size_t dense = image.width * pixel_bytes(as_photo(image).format);
  if (image.line_bytes != 0 && (image.line_bytes < dense || image.line_bytes > INT32_MAX)) {
    return fail(EXTATTN_INVALID_ARGUMENT, "line_bytes must be 0 or from %zu to %d, not %zu", dense,
                INT32_MAX, image.line_bytes);
  }
  return EXTATTN_OK;
}

// Workers take whole batches where there are enough images, and otherwise share each.
// work(photos, workspace, team) gives `each` results for each photo.
template <typename Result, typename Work>
std::vector<Result> gather(const extattn_classifier& handle, std::span<const extattn_image> images,
                           std::size_t each, const Work& work) {
  const runtime::Team& all = handle.threads.team();
  const bool are_enough = images.size() >= all.size();
  const runtime::Team team = are_enough ? all : runtime::Team{};
  // The same number of near-equal batches for each worker.
  const std::size_t rounds =
      runtime::divide_up(images.size(), team.size() * handle.classifier.network().most_images());
  const std::size_t batches = std::min(rounds * team.size(), images.size());
  std::vector<Photo> photos(images.size());
  std::ranges::transform(images, photos.begin(), as_photo);
  std::vector<Result> results(images.size() * each);
  SpareWorkspaces::Set workspaces = handle.spares.take(all.size());
  std::vector<std::exception_ptr> failures(batches);
  team.parallel_for_uneven(batches, [&](std::size_t worker, runtime::Range batch) {
    const std::size_t first = batch.begin * images.size() / batches;
    const std::size_t end = batch.end * images.size() / batches;
    try {
      std::ranges::copy(work(std::span(photos).subspan(first, end - first), (*workspaces)[worker],
                             are_enough ? runtime::Team{} : all),
                        &results[first * each]);
    } catch (...) {
      failures[batch.begin] = std::current_exception();
    }
  });
  handle.spares.give_back(std::move(workspaces));
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return results;
}

// `output` is written only if every image succeeds.
template <typename Result, typename Work>
Status run_on_all(const extattn_classifier& handle, const extattn_image* images, std::size_t count,
                  std::size_t each, const char* name, Result* output, const Work& work) {
  if (count == 0) return EXTATTN_OK;
  EXTATTN_TRY(check_not_null("images", images));
  EXTATTN_TRY(check_not_null(name, output));
  const std::span all(images, count);
  for (const extattn_image& image : all) EXTATTN_TRY(check_image(image));
  return guarded([&] { std::ranges::copy(gather<Result>(handle, all, each, work), output); });
}

void visit(const char* path, const extattn_model_visitor& visitor) {
  const auto go_on_unless = [](int stopped) {
    if (stopped != 0) throw Error("the visitor stopped the reading");
  };
  runtime::Hardware hardware;
  check(runtime::choose_hardware(extattn_options{}, hardware));
  ModelSource source(path);
  for (const auto& [key, value] : source.metadata()) {
    go_on_unless(visitor.metadata(visitor.context, key.c_str(), value.c_str()));
  }
  // Building the network is what names the tensors, and checks them.
  source.load(hardware, [&](const std::string& name, const Shape& shape, const float* values) {
    go_on_unless(visitor.tensor(visitor.context, name.c_str(), shape.data(), shape.size(), values));
  });
}

}  // namespace
}  // namespace extattn::model

namespace model = extattn::model;
namespace runtime = extattn::runtime;

extattn_status extattn_load_classifier(const char* model, const char* labels,
                                       const extattn_options* options,
                                       extattn_classifier** classifier) {
  return extattn_load_classifier_at_size(model, labels, 0, options, classifier);
}

extattn_status extattn_load_classifier_at_size(const char* model, const char* labels, size_t size,
                                               const extattn_options* options,
                                               extattn_classifier** classifier) {
  EXTATTN_TRY(runtime::check_not_null("classifier", static_cast<void*>(classifier)));
  *classifier = nullptr;
  EXTATTN_TRY(runtime::check_not_null("model", model));
  const extattn_options chosen = options != nullptr ? *options : extattn_options{};
  runtime::Hardware hardware;
  EXTATTN_TRY(runtime::choose_hardware(chosen, hardware));
  return model::guarded([&] {
    std::unique_ptr<extattn_classifier> loaded(
        new extattn_classifier{{model, labels != nullptr ? labels : "", hardware, size}, {}, {}});
    extattn::check(loaded->threads.init(chosen.threads, chosen.pool));
    *classifier = loaded.release();
  });
}

size_t extattn_class_count(const extattn_classifier* classifier) {
  return classifier != nullptr ? classifier->classifier.config().labels.size() : 0;
}

const char* extattn_class_label(const extattn_classifier* classifier, size_t index) {
  if (classifier == nullptr || index >= extattn_class_count(classifier)) return nullptr;
  return classifier->classifier.config().labels[index].c_str();
}

extattn_status extattn_classify(const extattn_classifier* classifier, const extattn_image* images,
                                size_t count, size_t top, extattn_prediction* predictions) {
  EXTATTN_TRY(model::check_has_head(classifier));
  if (top == 0 || top > extattn_class_count(classifier)) {
    return runtime::fail(EXTATTN_INVALID_ARGUMENT, "top must be from 1 to %zu, not %zu",
                         extattn_class_count(classifier), top);
  }
  return model::run_on_all(*classifier, images, count, top, "predictions", predictions,
                           [&](std::span<const model::Photo> photos, extattn::Workspace& workspace,
                               const runtime::Team& team) {
                             return classifier->classifier.classify(photos, top, workspace, team);
                           });
}

extattn_status extattn_logits(const extattn_classifier* classifier, const extattn_image* images,
                              size_t count, float* logits) {
  EXTATTN_TRY(model::check_has_head(classifier));
  return model::run_on_all(*classifier, images, count, extattn_class_count(classifier), "logits",
                           logits,
                           [&](std::span<const model::Photo> photos, extattn::Workspace& workspace,
                               const runtime::Team& team) {
                             return classifier->classifier.logits(photos, workspace, team);
                           });
}

size_t extattn_embedding_size(const extattn_classifier* classifier) {
  return classifier != nullptr ? classifier->classifier.network().summary().embedding_floats : 0;
}

extattn_status extattn_embed(const extattn_classifier* classifier, const extattn_image* images,
                             size_t count, float* embeddings) {
  EXTATTN_TRY(runtime::check_not_null("classifier", classifier));
  return model::run_on_all(*classifier, images, count, extattn_embedding_size(classifier),
                           "embeddings", embeddings,
                           [&](std::span<const model::Photo> photos, extattn::Workspace& workspace,
                               const runtime::Team& team) {
                             return classifier->classifier.embed(photos, workspace, team);
                           });
}

extattn_status extattn_find_model(const char* model, char* path, size_t bytes) {
  EXTATTN_TRY(runtime::check_not_null("model", model));
  EXTATTN_TRY(runtime::check_not_null("path", path));
  return model::guarded([&] {
    const std::string found = model::find_model(model);
    if (found.size() >= bytes) {
      throw extattn::Error("the path needs " + std::to_string(found.size() + 1) + " bytes");
    }
    std::copy_n(found.c_str(), found.size() + 1, path);
  });
}

extattn_status extattn_read_model(const char* model, const extattn_model_visitor* visitor) {
  EXTATTN_TRY(runtime::check_not_null("model", model));
  EXTATTN_TRY(runtime::check_not_null("visitor", visitor));
  if (visitor->metadata == nullptr || visitor->tensor == nullptr) {
    return runtime::fail(EXTATTN_INVALID_ARGUMENT, "the visitor's functions must not be NULL");
  }
  return model::guarded([&] { model::visit(model, *visitor); });
}

// NOLINTNEXTLINE(misc-const-correctness): destroying is not a const use.
void extattn_destroy_classifier(extattn_classifier* classifier) { delete classifier; }
