/* The recorder runs an application under the capture layer, on a machine that has no clrepro, and leaves one zip file.
 *
 * It is built on the runtime of exported programs, whose scratch folder is here the work folder of one recording.
 * That folder outlasts a restart, and at every moment holds enough to make the file from. capture/recording/recorded.py
 * reads the file, and build.py makes parts.h, which has the layer and the names that both sides use. */
#include "repro.h"
#include "layer.h"
#define REPRO_IMPLEMENTATION
#include "repro.h"

#include "parts.h"

/* The files of a work folder that are no members of the recording. */
#define LOCK_FILE "lock"         /* held by the process that answers for the folder */
#define OUTPUT_NOTE "output"     /* where the recording is to go */
#define LIMIT_NOTE "limit"       /* its greatest size */
#define GUARD_NOTE "guard"       /* the guard has taken over; once it has finished, where it put the recording */
#define STAND_IN_NOTE "stand-in" /* where a copy of the layer lies beside the program */
#define CHECKPOINT_SUFFIX ".checkpoint"

/* Headers may take a quarter of the size limit. A member costs some bytes beyond its content. */
enum { HEADERS_SHARE = 4, MEMBER_BYTES = 256, OTHER_MEMBERS_BYTES = 1 << 16 };

typedef struct {
    const char **words; /* the last is NULL */
    const char *folder; /* to start it in, or NULL for the current one */
} application_command;

static struct {
    application_command command, named_by_sender;
    const char *output, *complaint;
    int is_output_default;
    double timeout, max_bytes;
} options;

static const char *work_root;

static char *in_work_folder(const char *format, ...)
{
    repro_text path = {0};
    va_list arguments;
    repro_add(&path, "%s/", repro_scratch);
    va_start(arguments, format);
    repro_add_arguments(&path, format, arguments);
    va_end(arguments);
    return path.bytes;
}

static void prepend_to_variable(const char *name, const char *item, const char *separator)
{
    const char *rest = repro_getenv(name);
    repro_setenv(name, rest && *rest ? repro_format("%s%s%s", item, separator, rest) : item);
}

static void write_through(const char *path, const void *bytes, size_t size);
static void take_over_as_guard(void);

#include "on_linux.h"
#include "on_windows.h"

/* Replaces a file whole, and on the disk itself. If the disk is full, the earlier one stays. */
static void write_through(const char *path, const void *bytes, size_t size)
{
    char *draft = repro_format("%s.new", path);
    FILE *file = repro_open(draft, "wb");
    int is_written = file && fwrite(bytes, 1, size, file) == size && !fflush(file);
    if (is_written)
        repro_sync(file);
    if (file && !fclose(file) && is_written)
        (void)replace_file(draft, path);
    free(draft);
}

/* Returns "yes", "no" or "unknown", which is also the answer where there is nobody to ask. */
static const char *ask(const char *question)
{
    enum { PATIENCE_SECONDS = 45 }; /* a script at a terminal is not kept waiting */
    for (const char *answer; repro_can_ask();) {
        repro_say(stderr, "%s [y = yes, n = no, ? = I don't know] ", question);
        if (!has_own_window() && !repro_wait_for_typing(PATIENCE_SECONDS))
            break;
        if ((answer = repro_setup_answer(repro_lowered(repro_read_answer()))) != NULL)
            return answer;
    }
    return "unknown";
}

#include "zip.h"

#include "headers.h"

#include "journals.h"

#include "saving.h"

#include "stacks.h"

#include "watching.h"

#include "main.h"
