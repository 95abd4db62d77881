/* External Attention through the C API. */
#include <extattn/extattn.h>
#include <stdio.h>
#include <stdlib.h>

enum { TOKENS = 3, CHANNELS = 2, SLOTS = 2 };

int main(void) {
  const float mk[SLOTS * CHANNELS] = {1, 0, 0, 1};
  const float mv[CHANNELS * SLOTS] = {1, 0, 0, 1};
  const float x[TOKENS * CHANNELS] = {1, 0, 0, 1, 1, 1};
  float y[TOKENS * CHANNELS] = {0};

  const extattn_ea_config config = {.channels = CHANNELS, .slots = SLOTS, .mk = mk, .mv = mv};
  extattn_call call = {.batch = 1, .tokens = TOKENS, .x = x, .y = y};
  extattn_operator* op = NULL;

  extattn_status status = extattn_create_ea(&config, NULL, &op);
  if (status == EXTATTN_OK) status = extattn_workspace_size(op, &call, &call.workspace_bytes);
  if (status == EXTATTN_OK) {
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): the size is above zero. */
    call.workspace = malloc(call.workspace_bytes);
    status = extattn_run(op, &call);
    free(call.workspace);
  }
  extattn_destroy(op);

  if (status != EXTATTN_OK) {
    fprintf(stderr, "%s\n", extattn_last_error());
    return 1;
  }
  printf("first token: %.4f %.4f\n", y[0], y[1]);
  return 0;
}
