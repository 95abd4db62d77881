#include "python/bindings/classifier.h"

#include <extattn/classifier.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "python/bindings/gil.h"
#include "python/bindings/status.h"

namespace extattn::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

using Pixels = nb::ndarray<const uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
// Each comes with its extattn_pixel_format.
using Arrays = std::vector<std::pair<Pixels, int>>;

std::vector<extattn_image> images_of(const Arrays& arrays) {
  std::vector<extattn_image> images;
  images.reserve(arrays.size());
  for (const auto& [array, format] : arrays) {
    images.push_back({array.data(), array.shape(1), array.shape(0), array.shape(1) * array.shape(2),
                      static_cast<extattn_pixel_format>(format)});
  }
  return images;
}

class Classifier {
 public:
  Classifier(const nb::bytes& model, const nb::bytes& labels, int precision, int threads,
             const std::optional<std::string>& target, size_t size) {
    const extattn_options options{.threads = threads,
                                  .target = target ? target->c_str() : nullptr,
                                  .precision = static_cast<extattn_precision>(precision)};
    const char* const model_path = model.c_str();
    const char* const labels_path = labels.size() > 0 ? labels.c_str() : nullptr;
    extattn_classifier* loaded = nullptr;
    call([&] {
      return extattn_load_classifier_at_size(model_path, labels_path, size, &options, &loaded);
    });
    handle_.reset(loaded);
  }

  [[nodiscard]] std::vector<std::string> labels() const {
    std::vector<std::string> all;
    while (const char* label = extattn_class_label(handle_.get(), all.size()))
      all.emplace_back(label);
    return all;
  }

  [[nodiscard]] size_t embedding_size() const { return extattn_embedding_size(handle_.get()); }

  [[nodiscard]] nb::bytes embed(const Arrays& arrays) const {
    return floats_of(extattn_embed, arrays, embedding_size());
  }

  [[nodiscard]] nb::bytes logits(const Arrays& arrays) const {
    return floats_of(extattn_logits, arrays, extattn_class_count(handle_.get()));
  }

  // Gives the bytes of extattn_prediction [images, top].
  [[nodiscard]] nb::bytes classify(const Arrays& arrays, size_t top) const {
    const std::vector<extattn_image> images = images_of(arrays);
    std::vector<extattn_prediction> predictions(images.size() * top);
    call([&] {
      return extattn_classify(handle_.get(), images.data(), images.size(), top, predictions.data());
    });
    return nb::bytes(predictions.data(), predictions.size() * sizeof(extattn_prediction));
  }

 private:
  template <typename Work>
  static void call(const Work& work) {
    throw_unless_ok(without_gil(work));
  }

  // Gives the bytes of float [images, each].
  [[nodiscard]] nb::bytes floats_of(decltype(&extattn_embed) fill, const Arrays& arrays,
                                    size_t each) const {
    const std::vector<extattn_image> images = images_of(arrays);
    std::vector<float> values(images.size() * each);
    call([&] { return fill(handle_.get(), images.data(), images.size(), values.data()); });
    return nb::bytes(values.data(), values.size() * sizeof(float));
  }

  std::unique_ptr<extattn_classifier, decltype(&extattn_destroy_classifier)> handle_{
      nullptr, extattn_destroy_classifier};
};

}  // namespace

void define_classifier(const nb::module_& module) {
  nb::class_<Classifier>(module, "Classifier")
      .def(nb::init<const nb::bytes&, const nb::bytes&, int, int, const std::optional<std::string>&,
                    size_t>(),
           "model"_a, "labels"_a, "precision"_a, "threads"_a, "target"_a.none(), "size"_a)
      .def("labels", &Classifier::labels)
      .def("embedding_size", &Classifier::embedding_size)
      .def("logits", &Classifier::logits, "images"_a)
      .def("embed", &Classifier::embed, "images"_a)
      .def("classify", &Classifier::classify, "images"_a, "top"_a);
}

}  // namespace extattn::python
