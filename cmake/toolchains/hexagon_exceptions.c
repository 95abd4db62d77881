/* zig's libc++abi finds a thread's exceptions by a relocation that lld does not resolve in a static
 * program for Hexagon, so the first throw would crash. These take the place of its two functions.
 */
static _Thread_local __attribute__((tls_model("local-exec"))) void* caught_and_uncaught[2];

void* __cxa_get_globals(void) { return caught_and_uncaught; }
void* __cxa_get_globals_fast(void) { return caught_and_uncaught; }
