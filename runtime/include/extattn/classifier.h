/* extattn: image classification on raw pixels. It needs no image library.
 *
 * As in extattn.h, zero is the default of every optional field, no function aborts, prints or
 * throws, and extattn_last_error() explains a failure. */
#ifndef EXTATTN_CLASSIFIER_H
#define EXTATTN_CLASSIFIER_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <extattn/extattn.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct extattn_classifier extattn_classifier;

/* `model` is the path of a model file, or of the folder of a model that transformers
 * or timm saved, or its name in the Hugging Face cache. `labels` is NULL, or the path of a text
 * file that names each class, one a line. `options` may be NULL. On failure *classifier is NULL,
 * and the error names the file. */
extattn_status extattn_load_classifier(const char* model, const char* labels,
                                       const extattn_options* options,
                                       extattn_classifier** classifier);

/* The same, for a network that sees `size` x `size` pixels. 0 is the model's own size. */
extattn_status extattn_load_classifier_at_size(const char* model, const char* labels, size_t size,
                                               const extattn_options* options,
                                               extattn_classifier** classifier);

/* 0 for a model with no head, which gives only embeddings. */
size_t extattn_class_count(const extattn_classifier* classifier);

/* UTF-8, valid as long as the classifier is. Past the last class, it is NULL. */
const char* extattn_class_label(const extattn_classifier* classifier, size_t index);

/* A byte for each letter. X is ignored. A is alpha, not premultiplied, and is laid on white. */
typedef enum extattn_pixel_format {
  EXTATTN_RGB = 0,
  EXTATTN_BGR = 1,
  EXTATTN_RGBX = 2,
  EXTATTN_BGRX = 3,
  EXTATTN_GREY = 4, /* one byte */
  EXTATTN_RGBA = 5,
  EXTATTN_BGRA = 6
} extattn_pixel_format;

/* Upright, with the top line first, and of any size: it is resized as the model requires. */
typedef struct extattn_image {
  const uint8_t* pixels;
  size_t width;
  size_t height;
  /* The rest is optional. */
  size_t line_bytes; /* from the start of one line to the next. 0: lines have no padding */
  extattn_pixel_format format;
} extattn_image;

typedef struct extattn_prediction {
  size_t index; /* of the class */
  /* A softmax over the classes, unless the model asks for each class's own sigmoid or, as a
   * regression does, for the logit itself. */
  double probability;
  float logit;
} extattn_prediction;

/* Fills predictions [count, top] with each image's likeliest classes, likeliest first. `top` is
 * from 1 to the number of classes. Several threads may use one classifier at once. A call that
 * fails leaves `predictions` untouched. */
extattn_status extattn_classify(const extattn_classifier* classifier, const extattn_image* images,
                                size_t count, size_t top, extattn_prediction* predictions);

/* Fills logits [count, extattn_class_count], in the order of the classes. Threads and failures are
 * as in extattn_classify. */
extattn_status extattn_logits(const extattn_classifier* classifier, const extattn_image* images,
                              size_t count, float* logits);

size_t extattn_embedding_size(const extattn_classifier* classifier);

/* Fills embeddings [count, extattn_embedding_size] with the features that the head reads. Threads
 * and failures are as in extattn_classify. */
extattn_status extattn_embed(const extattn_classifier* classifier, const extattn_image* images,
                             size_t count, float* embeddings);

/* classifier may be NULL. */
void extattn_destroy_classifier(extattn_classifier* classifier);

/* Writes the path that extattn_load_classifier would open, if it fits in `bytes`: a folder of the
 * Hugging Face cache for a name there, and otherwise `model` itself. */
extattn_status extattn_find_model(const char* model, char* path, size_t bytes);

/* Each function returns 0 to go on. Its pointers are valid until it returns. */
typedef struct extattn_model_visitor {
  void* context;
  int (*metadata)(void* context, const char* key, const char* value);
  int (*tensor)(void* context, const char* name, const size_t* shape, size_t rank,
                const float* values);
} extattn_model_visitor;

/* Gives the visitor whatever extattn_load_classifier would open, as a model file would hold it:
 * each entry of the metadata, then each tensor.
 * A call may fail after it has given some of the model. */
extattn_status extattn_read_model(const char* model, const extattn_model_visitor* visitor);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
