/* The capture layer. It needs no OpenCL headers: in a 64-bit process every argument fits one word,
 * and wrappers.py describes each function. journal.py reads what is written here. */
#ifndef CLREPRO_LAYER_H
#define CLREPRO_LAYER_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

typedef uint64_t word;
_Static_assert(sizeof(void *) == sizeof(word), "capture is for 64-bit programs");

#define AT(address) ((void *)(uintptr_t)(address))
#define WORD(pointer) ((word)(uintptr_t)(pointer))

enum { SLOTS = 150, MOST_ARGUMENTS = 16, WATCHED_THREADS = 128 };

/* How an argument is kept. */
enum encoding {
    AS_IS,      /* a number, an object or an address */
    LIST,       /* `size` bytes, times the argument `count` if there is one */
    TEXT,
    TEXTS,      /* `count` strings, with their lengths in the argument `size` if that is not NULL */
    PROPERTIES, /* up to a zero, in strides of `size` words */
    WRITTEN,    /* like LIST, after the call */
    OFFERED,    /* a pointer of which only presence matters */
    STATUS      /* errcode_ret */
};

struct parameter {
    uint8_t encoding, size;
    int8_t count;
};

/* What a function needs beyond its arguments. */
enum role {
    PLAIN, SENDS, RECEIVES, CREATES_IMAGE, MAPS, UNMAPS, ALLOCATES_SVM, FREES_SVM, COPIES_SVM,
    WAITS, POLLS, SETS_CALLBACK, LISTS_DEVICES, CREATES_CONTEXT, CREATES_KERNELS, BUILDS, FINDS_EXTENSION,
    QUERIES_PROGRAM, ALLOCATES_HOST_USM, FILLS, LAUNCHES, SETS_ADDRESS, RECORDS,
    MAKES_USER /* a kernel or a command buffer, which may come to use USM */
};

/* Arguments that roles look for, whatever their position. */
enum field {
    POINTER, BYTES, FLAGS, BLOCKING, EVENT, FOUND, IMAGE, DESCRIPTION,
    ORIGIN, REGION, WIDTH, HEIGHT, DEPTH, ROW_PITCH, SLICE_PITCH, SOURCE, KERNEL, RECORDING, FIELDS
};

struct function {
    const char *name;
    uint16_t number; /* its row in the function table, by which the journal names it */
    uint8_t slot, role, returns_code, arity;
    struct parameter parameters[MOST_ARGUMENTS];
    uint8_t fields[FIELDS]; /* position + 1, or 0 */
};

/* An extension function that is looked up by name. Its slot is SLOTS, in a table of the layer's own. */
struct extension_function {
    const struct function *about;
    const char *extension;
    uint16_t narrow;   /* a bit for each argument of 32 bits */
    uint8_t added;     /* the position + 1 of a parameter that revisions before `since` lack, or 0 */
    uint32_t since;
};

/* A journal is a header and then records. Positions are offsets in the file. */
struct header {
    word magic, end, process, began, trouble, slowest_ms, exiting_thread;
    struct { word since_ms, polled_event; } waiting[WATCHED_THREADS];
};

enum { STORED = 0xFFFF, PADDING = 0xFFFE, FOREIGN = 0xFFFD, DEVICE = 0xFFFC, CALLED_BACK = 0xFFFB,
       SWITCH = 0xFFFA, HOST_WROTE = 0xFFF0, DEVICE_WROTE = 0xFFF1 };
enum { NOT_KEPT = 1 }; /* in place of a blob's position; 0 is NULL */

struct record {
    word head;     /* a function's number or a kind, thread << 16, words << 32 */
    word returned; /* the journal's end at that moment; 0 while the call lasts */
    word code, result;
    word payload;  /* the data sent or received; for a build, the working directory; kernels' names; binaries */
    word taken;    /* the journal's end when received data was copied; a callback's number */
    word arguments[];
};

typedef void *const *dispatch;

struct call {
    const struct function *function;
    dispatch next;
    word *arguments; /* what the driver gets */
    word payload, result, own_event;
    int32_t code;
    struct record *record;
    struct allocation **written; /* the host and shared USM that its command may write */
    word written_count;
};

static inline word field(const struct call *call, enum field name) {
    int position = call->function->fields[name];
    return position ? call->arguments[position - 1] : 0;
}

/* The caller cleans the stack on every 64-bit ABI, so surplus arguments do no harm. */
#define SIXTEEN_WORDS word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word
static inline word forward(void *function, const word *a) {
    return ((word(*)(SIXTEEN_WORDS))function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
                                              a[10], a[11], a[12], a[13], a[14], a[15]);
}
static inline int32_t code_of(void *function, const word *a) { return (int32_t)forward(function, a); }
#define ASK(next, slot, ...) code_of((next)[slot], (word[MOST_ARGUMENTS]){__VA_ARGS__})

/* system.c */
#define FULL_NOTE "full" /* a file of this name beside the journals keeps them from growing */
void lock(atomic_flag *flag);
static inline void unlock(atomic_flag *flag) { atomic_flag_clear_explicit(flag, memory_order_release); }
void give_way(void);
word now_ms(void);
word process_id(void);
int is_readable(const void *start, size_t size);
void *map_journal(word offset, word size);
void start_companion(void);
void on_fork(void (*in_child)(void));
const char *working_directory(char *room, size_t size);
const char *library_holding(void *address, char *room, size_t size);
void *loader_function(const char *name);
int is_behind_stand_in(void);

/* journal.c */
struct header *journal(void); /* NULL when nothing can be recorded */
unsigned thread_number(void);
word journal_end(void);
word keep(const void *start, size_t size);
word keep_text(const char *text);
struct record *append(unsigned kind, const word *arguments, unsigned count, word payload);
void note(unsigned kind, const word *arguments, unsigned count);

/* memory.c */
void keep_sent(struct call *call);
void keep_received(struct call *call);
void note_refusal(struct call *call);
void settle_reads(void);
void settle_read_of(word event);
void forget_memory(void);

/* usm.c */
void watch_usm(word base, word size);
void unwatch_usm(word base);
void bind_usm(const struct call *call);
void begin_usm_use(struct call *call);
void end_usm_use(struct allocation *allocation);
void forget_usm(void);

/* callbacks.c */
extern _Thread_local int in_callback;
void watch_callback(struct call *call);

/* calls.c */
word intercept(const struct function *function, dispatch next, word *arguments);
word intercept_foreign(const char *name, void *function, word *arguments);
void forget_devices(void);

/* entry.c: a call arrives by route 0 from an application, or by another from a loader. */
enum { ROUTES = 3 };
word enter(const struct function *function, int route, word *arguments);
word enter_foreign(const char *name, int slot, int route, word *arguments);
void *watch_extension(const struct call *look_up);

/* generated */
extern const struct extension_function extension_functions[]; /* ends with zeros */
extern void *const layer_tables[ROUTES - 1][SLOTS];
extern const char *const slot_names[SLOTS], *const driver_switches[];

#endif
