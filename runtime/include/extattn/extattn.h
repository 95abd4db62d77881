/* extattn: External Attention, self-attention and their hybrid, on f32 arrays.
 *
 * B counts samples, N tokens, D channels and S slots. Arrays are dense and row-major, and weights
 * are [out, in], as torch.nn.Linear stores them. Zero is the default of every optional field, so
 * initialise a struct with {0} or by field name, and later fields will not break the program.
 *
 * No function aborts, prints or throws. */
#ifndef EXTATTN_EXTATTN_H
#define EXTATTN_EXTATTN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum extattn_status {
  EXTATTN_OK = 0,
  EXTATTN_INVALID_ARGUMENT = 1,
  EXTATTN_OUT_OF_MEMORY = 2,
  EXTATTN_UNSUPPORTED = 3 /* a target that this CPU cannot run, or a size past a limit */
} extattn_status;

/* Why the calling thread's last failed call failed. Valid until its next failure. */
const char* extattn_last_error(void);

const char* extattn_version(void);

/* The targets built in, fastest first. Past the last, the name is NULL. */
const char* extattn_target_name(size_t index);

/* Whether this CPU can run the named target. */
int extattn_target_runs_here(const char* name);

/* An application's own threads. */
typedef struct extattn_thread_pool {
  /* Calls task(argument, i) once for each i below count, and returns when all have returned.
   * Tasks never wait for one another, so any order and any number of threads will do. */
  void (*parallel_for)(void* context, void (*task)(void* argument, size_t i), void* argument,
                       size_t count);
  void* context;
} extattn_thread_pool;

typedef struct extattn_options {
  int threads;              /* the most that a call uses; 0: the CPUs that the caller may run on */
  const char* target;       /* NULL: the fastest that runs here */
  extattn_thread_pool pool; /* parallel_for NULL: the library's own */
} extattn_options;

/* y = softmax over the tokens(unit length over the slots(x Mk^T)) Mv^T */
typedef struct extattn_ea_config {
  size_t channels;
  size_t slots;
  const float* mk; /* [S, D] */
  const float* mv; /* [D, S] */
} extattn_ea_config;

/* Multi-head self-attention. */
typedef struct extattn_sa_config {
  size_t channels;
  size_t heads;          /* must divide channels */
  const float* qkv;      /* [3D, D] */
  const float* out;      /* [D, D] */
  const float* qkv_bias; /* [3D], optional */
  const float* out_bias; /* [D], optional */
} extattn_sa_config;

/* y = EA(low) + SA(x - low), where low is the zero-padded mean of each token and its neighbours. */
typedef struct extattn_hybrid_config {
  extattn_ea_config ea;
  extattn_sa_config sa;
} extattn_hybrid_config;

typedef struct extattn_operator extattn_operator;

/* Each packs a copy of the weights, so the caller may then free its own. options may be NULL.
 * On failure *op is NULL. */
extattn_status extattn_create_ea(const extattn_ea_config* config, const extattn_options* options,
                                 extattn_operator** op);
extattn_status extattn_create_sa(const extattn_sa_config* config, const extattn_options* options,
                                 extattn_operator** op);
extattn_status extattn_create_hybrid(const extattn_hybrid_config* config,
                                     const extattn_options* options, extattn_operator** op);

typedef struct extattn_call {
  size_t batch;
  size_t tokens;
  const float* x;  /* [B, N, D] */
  float* y;        /* [B, N, D], apart from x */
  void* workspace; /* any alignment and contents; one for each call that is running */
  size_t workspace_bytes;
} extattn_call;

/* The workspace that a call needs. Of the call, only the sizes are read. */
extattn_status extattn_workspace_size(const extattn_operator* op, const extattn_call* call,
                                      size_t* bytes);

/* Allocates nothing, and several threads may run one operator at once. The result has the same bits
 * for any thread count. On failure y is untouched. */
extattn_status extattn_run(const extattn_operator* op, const extattn_call* call);

/* op may be NULL. */
void extattn_destroy(extattn_operator* op);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
