/* Records one call: its arguments before the driver gets it, and its answers after. */
#include "layer.h"
#include <stdlib.h>
#include <string.h>

enum { GET_PLATFORM_INFO = 1, GET_DEVICE_INFO = 3, GET_CONTEXT_INFO = 8, GET_KERNEL_INFO = 39, GET_EVENT_INFO = 42 };
enum { PLATFORM_NAME = 0x902, DEVICE_TYPE = 0x1000, DEVICE_NAME = 0x102B, DRIVER_VERSION = 0x102D,
       DEVICE_PLATFORM = 0x1031, CONTEXT_DEVICES = 0x1081, FUNCTION_NAME = 0x1190, EXECUTION_STATUS = 0x11D3,
       DEVICE_VERSION = 0x102F, DEVICE_EXTENSIONS = 0x1030, DEVICE_C_VERSION = 0x103D, BINARY_SIZES = 0x1165,
       BINARIES = 0x1166 };
enum { MOST_DEVICES = 256, MOST_PROPERTIES = 1024, MOST_STRINGS = 1 << 20, TEXT_ROOM = 4200, ANSWER_ROOM = 1 << 16 };

static _Atomic word described[MOST_DEVICES];

void forget_devices(void) {
    for (int at = 0; at < MOST_DEVICES; at++) described[at] = 0;
}

static word keep_answer(dispatch next, int slot, word object, word name) {
    char *text = calloc(ANSWER_ROOM, 1);
    if (text) ASK(next, slot, object, name, ANSWER_ROOM - 1, WORD(text), 0);
    word position = keep_text(text);
    free(text);
    return position;
}

static void describe(dispatch next, const word *devices, word count) {
    for (; count--; devices++) {
        word device = *devices, platform = 0, type = 0, library = 0;
        int at = 0;
        while (at < MOST_DEVICES && described[at] && described[at] != device) at++;
        if (at == MOST_DEVICES || described[at]) continue;
        described[at] = device;
        ASK(next, GET_DEVICE_INFO, device, DEVICE_PLATFORM, sizeof platform, WORD(&platform), 0);
        ASK(next, GET_DEVICE_INFO, device, DEVICE_TYPE, sizeof type, WORD(&type), 0);
        if (!platform) continue;
        char path[TEXT_ROOM];
        dispatch table = *(dispatch *)AT(platform);
        if (is_readable(table, SLOTS * sizeof *table))
            library = keep_text(library_holding(table[GET_DEVICE_INFO], path, sizeof path));
        note(DEVICE,
             (word[]){device, platform, type, keep_answer(next, GET_PLATFORM_INFO, platform, PLATFORM_NAME),
                      keep_answer(next, GET_DEVICE_INFO, device, DEVICE_NAME),
                      keep_answer(next, GET_DEVICE_INFO, device, DRIVER_VERSION), library,
                      keep_answer(next, GET_DEVICE_INFO, device, DEVICE_VERSION),
                      keep_answer(next, GET_DEVICE_INFO, device, DEVICE_C_VERSION),
                      keep_answer(next, GET_DEVICE_INFO, device, DEVICE_EXTENSIONS)},
             10);
    }
}

static void describe_context(struct call *call) {
    word devices[MOST_DEVICES], size = 0;
    if (ASK(call->next, GET_CONTEXT_INFO, call->result, CONTEXT_DEVICES, sizeof devices, WORD(devices), WORD(&size)))
        return;
    call->record->payload = keep(devices, size);
    describe(call->next, devices, size / sizeof(word));
}

/* A blob of the strings' positions. */
static word keep_texts(const char *const *texts, word count, const size_t *lengths) {
    word *positions = count < MOST_STRINGS && is_readable(texts, 8 * count) ? malloc(8 * count + 8) : NULL;
    if (!positions) return NOT_KEPT;
    for (word at = 0; at < count; at++)
        positions[at] = lengths && lengths[at] ? keep(texts[at], lengths[at]) : keep_text(texts[at]);
    word position = keep(positions, 8 * count);
    free(positions);
    return position;
}

/* Each driver has its own order for the kernels of a program. */
static word keep_kernel_names(dispatch next, const word *kernels, word count) {
    word *positions = malloc(8 * count + 8);
    if (!positions) return NOT_KEPT;
    for (word at = 0; at < count; at++) positions[at] = keep_answer(next, GET_KERNEL_INFO, kernels[at], FUNCTION_NAME);
    word position = keep(positions, 8 * count);
    free(positions);
    return position;
}

/* Keeps the binaries that the application has fetched, so that they are known if it loads them. */
static word keep_binaries(const struct call *call) {
    const char *const *binaries = AT(call->arguments[3]);
    word sizes[MOST_DEVICES], positions[MOST_DEVICES], size = 0;
    if (ASK(call->next, call->function->slot, call->arguments[0], BINARY_SIZES, sizeof sizes, WORD(sizes), WORD(&size)))
        return 0;
    word count = (size < call->arguments[2] ? size : call->arguments[2]) / sizeof(word);
    for (word at = 0; at < count; at++) positions[at] = keep(binaries[at], sizes[at]);
    return keep(positions, count * sizeof(word));
}

static word keep_properties(const word *list, word stride) {
    word count = 0;
    while (count < MOST_PROPERTIES && list[count]) count += stride;
    return keep(list, 8 * count);
}

static word kept(struct parameter how, word argument, const word *arguments) {
    word count = how.count < 0 ? 1 : arguments[how.count];
    if (how.encoding == AS_IS || !argument) return argument;
    switch (how.encoding) {
    case LIST: return keep(AT(argument), count * how.size);
    case TEXT: return keep_text(AT(argument));
    case TEXTS: return keep_texts(AT(argument), count, how.size ? AT(arguments[how.size]) : NULL);
    case PROPERTIES: return keep_properties(AT(argument), how.size);
    default: return NOT_KEPT;
    }
}

static struct record *begin(const struct call *call) {
    const struct function *function = call->function;
    word words[MOST_ARGUMENTS];
    for (int at = 0; at < function->arity; at++) {
        word argument = call->arguments[at] == WORD(&call->own_event) ? 0 : call->arguments[at];
        words[at] = kept(function->parameters[at], argument, call->arguments);
    }
    return append(function->number, words, function->arity, call->payload);
}

static void keep_written(struct call *call) {
    const uint32_t *found = AT(field(call, FOUND));
    for (int at = 0; at < call->function->arity; at++) {
        struct parameter how = call->function->parameters[at];
        if (how.encoding != WRITTEN || !call->record->arguments[at]) continue;
        word count = how.count < 0 ? 1 : call->arguments[how.count];
        if (found && *found < count) count = *found;
        call->record->arguments[at] = keep(AT(call->arguments[at]), count * how.size);
        if (call->function->role == LISTS_DEVICES) describe(call->next, AT(call->arguments[at]), count);
        if (call->function->role == CREATES_KERNELS)
            call->record->payload = keep_kernel_names(call->next, AT(call->arguments[at]), count);
    }
}

/* Some drivers leave errcode_ret alone when all is well, and some give an object along with an error. */
static void make(struct call *call) {
    const struct function *function = call->function;
    int32_t code = INT32_MAX, *theirs = NULL;
    int last = function->arity - 1;
    if (last >= 0 && function->parameters[last].encoding == STATUS) {
        theirs = AT(call->arguments[last]);
        call->arguments[last] = WORD(&code);
    }
    call->result = forward(call->next[function->slot], call->arguments);
    if (theirs && code != INT32_MAX) *theirs = code;
    call->code = function->returns_code ? (int32_t)call->result : code == INT32_MAX ? 0 : code;
}

static void finish(struct call *call) {
    call->record->code = (word)(int64_t)call->code;
    call->record->result = call->function->returns_code ? 0 : call->result;
    __atomic_store_n(&call->record->returned, journal_end(), __ATOMIC_RELEASE);
}

/* An application may poll millions of times. Only an answer that says "finished" is worth a record. */
static word poll_event(struct call *call, struct header *header) {
    static _Thread_local word lately[64];
    static _Thread_local word lately_until;
    __typeof__(*header->waiting) *waiting = &header->waiting[thread_number() % WATCHED_THREADS];
    word event = call->arguments[0];
    make(call);
    const int32_t *status = call->function->slot == GET_EVENT_INFO ? AT(call->arguments[3]) : NULL;
    if (call->code || (status && *status > 0)) {
        if (!waiting->polled_event) waiting->since_ms = now_ms();
        waiting->polled_event = call->code ? 0 : event;
        if (call->code) waiting->since_ms = 0;
        return call->result;
    }
    if (lately_until != journal_end()) memset(lately, 0, sizeof lately);
    word *seen = &lately[event / 64 % 61], question = event + call->arguments[1];
    if (*seen == question) return call->result;
    *seen = question;
    waiting->since_ms = waiting->polled_event = 0;
    if ((call->record = begin(call))) {
        settle_reads();
        finish(call);
    }
    lately_until = journal_end();
    return call->result;
}

word intercept(const struct function *function, dispatch next, word *arguments) {
    struct header *header = journal();
    if (!header) return forward(next[function->slot], arguments);
    struct call call = {.function = function, .next = next, .arguments = arguments};
    enum role role = function->role;
    /* A callback asks once, and may hang in asking. */
    if (role == POLLS && !in_callback && (function->slot != GET_EVENT_INFO || arguments[1] == EXECUTION_STATUS))
        return poll_event(&call, header);

    char path[TEXT_ROOM];
    if (role == BUILDS) call.payload = keep_text(working_directory(path, sizeof path));
    if (role != PLAIN) keep_sent(&call);
    if (!(call.record = begin(&call))) return forward(next[function->slot], arguments);
    if (role == SETS_CALLBACK) watch_callback(&call);
    uint32_t found = 0; /* says how much of a list the driver has filled */
    if (function->fields[FOUND] && !field(&call, FOUND) && arguments[function->fields[FOUND] - 2])
        arguments[function->fields[FOUND] - 1] = WORD(&found);

    __typeof__(*header->waiting) *waiting = &header->waiting[thread_number() % WATCHED_THREADS];
    word outer = waiting->polled_event ? 0 : waiting->since_ms, began = now_ms();
    waiting->polled_event = 0;
    waiting->since_ms = began;
    make(&call);
    waiting->since_ms = outer;
    word ended = now_ms();
    if (ended > began + header->slowest_ms) header->slowest_ms = ended - began;

    if (role == ALLOCATES_SVM && !call.result && !call.code) call.code = INT32_MIN;
    if (call.code == 0) {
        keep_written(&call);
        if (role == CREATES_CONTEXT) describe_context(&call);
        if (role == QUERIES_PROGRAM && arguments[1] == BINARIES && arguments[3])
            call.record->payload = keep_binaries(&call);
        if (role != PLAIN) keep_received(&call);
    } else {
        note_refusal(&call);
    }
    if (role == WAITS || field(&call, BLOCKING)) settle_reads();
    finish(&call);
    if (role == FINDS_EXTENSION && call.result) return WORD(watch_extension(&call));
    return call.result;
}

/* Of a function whose signature is unknown: its name, first argument and result. */
word intercept_foreign(const char *name, void *function, word *arguments) {
    struct record *record = journal() ? append(FOREIGN, (word[]){keep_text(name), arguments[0]}, 2, 0) : NULL;
    word result = forward(function, arguments);
    settle_reads(); /* it may have waited for them */
    if (record) {
        record->result = result;
        record->returned = journal_end();
    }
    return result;
}
