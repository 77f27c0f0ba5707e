/* The library that the layer loads into each recorded process, so that the recorder can take its stacks.
 * It is a library of its own, since the runtime and the layer both define OpenCL's functions. */
#include "repro.h"
#include "layer.h"
#define REPRO_IMPLEMENTATION
#include "repro.h"

/* Installs the runtime's handlers, but in place of none that the application or a driver relies on. */
static void prepare_stacks(repro_stack *stack)
{
#ifdef _WIN32
    repro_prepare_stacks(stack);
#else
    enum { STANDARD_SIGNALS = 32 };
    struct sigaction earlier[STANDARD_SIGNALS] = {0};
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        sigaction(number, NULL, &earlier[number]);
    repro_prepare_stacks(stack);
    for (int number = 1; number < STANDARD_SIGNALS; number++)
        if (earlier[number].sa_handler != SIG_DFL)
            sigaction(number, &earlier[number], NULL);
#endif
}

/* Shares this process's stacks through a file beside its journal. */
EXPORT void clrepro_watch_process(void)
{
    const char *path = repro_format("%s/%llu.stacks", repro_getenv("CLREPRO_JOURNALS"), (unsigned long long)repro_process_id());
    void *zeros = calloc(1, sizeof(repro_stack));
    FILE *file = zeros ? repro_open(path, "wb") : NULL;
    int is_written = file && fwrite(zeros, sizeof(repro_stack), 1, file) == 1;
    repro_stack *stack = file && !fclose(file) && is_written ? repro_map_file(path, sizeof *stack) : NULL;
    if (stack)
        prepare_stacks(stack);
    free(zeros);
}
