/* extattn: External Attention, self-attention and their hybrid.
 *
 * B counts samples, N tokens, D channels, H heads and S the slots of a head; dh is D / H. Arrays
 * are dense and row-major, and weights are [out, in], as torch.nn.Linear stores them. Zero is the
 * default of every optional field, so initialise a struct with {0} or by field name, and later
 * fields will not break the program.
 *
 * No function aborts, prints or throws. */
#ifndef EXTATTN_EXTATTN_H
#define EXTATTN_EXTATTN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>

/* The build and the Python package read the version from here. */
#define EXTATTN_VERSION_MAJOR 0
#define EXTATTN_VERSION_MINOR 3
#define EXTATTN_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif

typedef enum extattn_status {
  EXTATTN_OK = 0,
  EXTATTN_INVALID_ARGUMENT = 1,
  EXTATTN_OUT_OF_MEMORY = 2,
  EXTATTN_UNSUPPORTED = 3, /* a target that this machine cannot run, or a size past a limit */
  EXTATTN_DEVICE_ERROR = 4 /* a GPU failed or was reset, or a DSP's vector unit was not to be had */
} extattn_status;

/* Why the calling thread's last failed call failed. Valid until its next failure. */
const char* extattn_last_error(void);

const char* extattn_version(void);

/* The targets built in: the CPU's, fastest first, then "cuda". Past the last, the name is NULL. */
const char* extattn_target_name(size_t index);

/* Whether this machine can run the named target. */
int extattn_target_runs_here(const char* name);

/* An application's own threads. */
typedef struct extattn_thread_pool {
  /* Calls task(argument, i) once for each i below count, and returns when all have returned.
   * Tasks never wait for one another, so any order and any number of threads will do. */
  void (*parallel_for)(void* context, void (*task)(void* argument, size_t i), void* argument,
                       size_t count);
  void* context;
} extattn_thread_pool;

/* The arithmetic of the matrix products. It has no say in the type of the arrays. Where the CPU
 * lacks the instruction, or a product is too small to gain from it, a wider type is used. */
typedef enum extattn_precision {
  EXTATTN_F32 = 0,
  EXTATTN_BF16 = 1,
  EXTATTN_INT8 = 2
} extattn_precision;

typedef struct extattn_options {
  int threads;              /* the most that a call uses; 0: the CPUs that the caller may use */
  const char* target;       /* NULL: the fastest of the CPU's that runs here */
  extattn_thread_pool pool; /* parallel_for NULL: the library's own */
  int weights_per_call; /* nonzero: the config's weights are not read, and each call brings them */
  int device;           /* which GPU the target "cuda" uses */
  extattn_precision precision; /* the target "hexagon" has only int8, and takes zero to mean that */
} extattn_options;

/* From a head's [N, S] scores to its attention. */
typedef enum extattn_norm {
  EXTATTN_L2_SOFTMAX = 0,      /* unit length over the slots, then softmax over the tokens */
  EXTATTN_SOFTMAX_L1 = 1,      /* softmax over the tokens, then / (eps + sum over the slots) */
  EXTATTN_SLOT_SOFTMAX_L1 = 2, /* softmax over the slots, then / (eps + sum over the tokens) */
  EXTATTN_SOFTMAX = 3,         /* softmax over the tokens */
  EXTATTN_SLOT_SOFTMAX = 4     /* softmax over the slots */
} extattn_norm;

typedef enum extattn_head_mode {
  EXTATTN_HEADS_FULL = 0,  /* mk [H * S, D], mv [Dout, H * S]: all channels; the outputs add up */
  EXTATTN_HEADS_SPLIT = 1, /* mk [H, S, dh], mv [H, dh, S]: its own channels and memory */
  EXTATTN_HEADS_SHARED = 2 /* mk [S, dh], mv [dh, S]: its own channels and the one memory */
} extattn_head_mode;

/* y = norm(x Mk^T + key_bias) Mv^T + value_bias */
typedef struct extattn_ea_config {
  size_t channels;
  size_t slots;
  const float* mk; /* [S, D] with one head */
  const float* mv; /* [Dout, S] with one head */
  /* The rest is optional. */
  extattn_norm norm;
  size_t heads; /* 0: one */
  extattn_head_mode head_mode;
  size_t out_channels;     /* Dout. 0: D, which split and shared heads require */
  const double* eps;       /* NULL: 1e-9 */
  const float* key_bias;   /* mk's shape less the last axis */
  const float* value_bias; /* mv's shape less the last axis */
  /* A sample's slots: max(1, floor(S * sigmoid(its mean token . gate_weight + gate_bias))). */
  const float* gate_weight; /* [D] */
  const float* gate_bias;   /* [1] */
  int scale_by_tokens;      /* nonzero: the attention is multiplied by the number of live tokens */
} extattn_ea_config;

/* Multi-head self-attention. */
typedef struct extattn_sa_config {
  size_t channels;
  size_t heads;          /* must divide channels */
  const float* qkv;      /* [3D, D] */
  const float* out;      /* [D, D] */
  const float* qkv_bias; /* [3D], optional */
  const float* out_bias; /* [D], optional */
  const size_t* window;  /* token i sees token j where |i - j| <= *window. NULL: all of them */
} extattn_sa_config;

/* The low-pass is the zero-padded mean of a value and its neighbours. */
typedef enum extattn_low_pass {
  EXTATTN_OVER_TOKENS = 0,   /* 3 tokens */
  EXTATTN_OVER_CHANNELS = 1, /* 3 channels */
  EXTATTN_OVER_GRID = 2      /* 3 x 3 tokens, which lie on a grid line by line */
} extattn_low_pass;

/* y = EA(low) + SA(x - low), where low is the low-pass of x. A gate reads low, and Dout = D. */
typedef struct extattn_hybrid_config {
  extattn_ea_config ea;
  extattn_sa_config sa;
  extattn_low_pass over;
  size_t grid_height; /* for EXTATTN_OVER_GRID, where N must be height * width */
  size_t grid_width;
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

/* The weights of one call, for an operator made with weights_per_call. Each is as in the configs.
 */
typedef struct extattn_weights {
  const float* mk;
  const float* mv;
  const float* key_bias;
  const float* value_bias;
  const float* gate_weight;
  const float* gate_bias;
  const float* qkv;
  const float* out;
  const float* qkv_bias;
  const float* out_bias;
  int memories_per_sample; /* nonzero, for EA alone: mk and mv each have a first axis of B */
} extattn_weights;

/* Quantised arrays in place of x and y, for the target "hexagon". An element q stands for
 * step * (q - zero), and an output saturates. */
typedef struct extattn_quantised {
  const uint8_t* x;
  float x_step;
  int x_zero;
  void* y; /* uint8_t or uint16_t */
  float y_step;
  int y_zero;
  int y_bits; /* 8 or 16 */
} extattn_quantised;

typedef enum extattn_type {
  EXTATTN_FLOAT32 = 0,
  EXTATTN_BFLOAT16 = 1,
  EXTATTN_FLOAT16 = 2
} extattn_type;

/* Arrays of other types in place of x and y. Strides count their elements. */
typedef struct extattn_typed {
  const void* x;
  extattn_type x_type;
  void* y;
  extattn_type y_type;
} extattn_typed;

/* The gradients of a loss. Each has its own array's shape and type. The first is read, and each of
 * the others is overwritten, or if it is NULL is not computed. */
typedef struct extattn_gradients {
  const void* y;
  const ptrdiff_t* y_strides; /* optional, as x_strides */
  void* x;
  float* mk;
  float* mv;
  float* key_bias;
  float* value_bias;
} extattn_gradients;

typedef struct extattn_call {
  size_t batch;
  size_t tokens;
  const float* x;  /* [B, N, D] */
  float* y;        /* [B, N, Dout], apart from every input */
  void* workspace; /* any alignment and contents; one for each call that is running */
  size_t workspace_bytes;
  /* The rest is optional. */
  int channels_first;         /* for EA alone. Nonzero: x is [B, D, N] and y is [B, Dout, N] */
  const ptrdiff_t* x_strides; /* the floats between x's samples, its tokens and its channels */
  const uint8_t* mask;        /* [B, N]. A token with 0 takes no part, and its output is zero */
  const extattn_weights* weights;
  /* These two are for EA and the hybrid block, and attention for EA alone. */
  const int64_t* active_slots; /* [B], from 1 to S: a sample's first slots. It overrules a gate */
  int64_t* used_slots;         /* out, [B]: the slots that each sample used */
  float* attention;            /* out, [B, N, H, S]: zero for masked tokens and unused slots */
  /* Nonzero, for the target "cuda": the workspace and every array but x_strides are in the GPU's
   * memory, and the call returns once it is queued on `stream`. Zero: the call allocates there,
   * copies the arrays both ways and waits. */
  int on_device;
  void* stream;                       /* a cudaStream_t */
  const extattn_quantised* quantised; /* x and y are then NULL */
  const extattn_typed* typed;         /* likewise */
  /* The rest is for training EA. */
  float dropout; /* the probability that an attention weight is dropped: at least 0, and below 1 */
  uint64_t seed; /* decides which are */
  float* column_logsumexp; /* [B, H, S]. A forward pass writes it, and the backward pass reads it */
  /* Makes this the backward pass of a call with the same inputs. It has no y, and no other outputs.
   * The operator must have weights_per_call, and a gate's choice comes as active_slots. */
  const extattn_gradients* gradients;
  /* Makes a hybrid block only split x: y gets the low-pass, and this array the rest. All three are
   * dense f32, and the call has no other option and no weights. The low-pass is symmetric, so the
   * same call gives its gradient. */
  float* high_pass;
} extattn_call;

/* The workspace that a call needs. x, y and the workspace may still be NULL; no array is read. */
extattn_status extattn_workspace_size(const extattn_operator* op, const extattn_call* call,
                                      size_t* bytes);

/* Allocates nothing, and several threads may run one operator at once. The result has the same bits
 * for any thread count. A call that is refused leaves its outputs untouched. */
extattn_status extattn_run(const extattn_operator* op, const extattn_call* call);

/* op may be NULL. */
void extattn_destroy(extattn_operator* op);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
