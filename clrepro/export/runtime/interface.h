/* ---- What repro.c uses ---- */

/* The selected device and its platform, and the place where calls leave their error codes. */
REPRO_GLOBAL cl_platform_id platform;
REPRO_GLOBAL cl_device_id device;
REPRO_GLOBAL REPRO_THREAD_LOCAL cl_int status;

/* Where threads make the first calls of the process, the two are looked up only when a call needs them. */
#define FOUND_PLATFORM (*repro_found_platform())
#define FOUND_DEVICE (*repro_found_device())
cl_platform_id *repro_found_platform(void);
cl_device_id *repro_found_device(void);

/* Starts a step: the number of its first operation, its place in the spec, then the names that `observed.step`
 * may call it. Each call, and each store, copy or check of host memory, takes the next number. Where the numbers
 * jump, as after a branch, OPERATION gives the next. A result says by this number where a run failed. */
#define STEP(first_operation, ...) repro_step(first_operation, REPRO_LIST(__VA_ARGS__, NULL))
#define OPERATION(number) repro_next_operation(number)

/* Each makes one OpenCL call under the watchdog, and is true if it succeeded. A code that was not expected
 * ends the run. CALL is for functions that return the code, MAKE for those that leave it in `status`,
 * MAKE_OR_NULL for those that only return NULL, and CALL_VOID for those that tell nothing. */
#define CALL(call) repro_returned((repro_calling(#call, __LINE__), call))
#define MAKE(object, call) repro_returned((repro_calling(#call, __LINE__), object = call, status))
#define MAKE_OR_NULL(object, call) \
    repro_returned((repro_calling(#call, __LINE__), (object = call) ? CL_SUCCESS : RETURNED_NULL))
#define CALL_VOID(call) repro_returned((repro_calling(#call, __LINE__), call, CL_SUCCESS))
#define RETURNED_NULL INT32_MIN

/* CALL and MAKE for builds, which fetch the program's log after a failure. */
#define BUILD(program, call) (repro_building(&(program)), CALL(call))
#define LINK(program, call) (repro_building(&(program)), MAKE(program, call))

/* The codes that the next call may give, where CL_SUCCESS is not the only one. */
#define RETURNS(...) \
    repro_accept((const cl_int[]){__VA_ARGS__}, sizeof((const cl_int[]){__VA_ARGS__}) / sizeof(cl_int))

/* Which of the spec's choices of binaries suits the selected device. */
REPRO_GLOBAL int repro_binaries;

void repro_timeout(double seconds);               /* for each call of this step */
void repro_note_round(int depth, uint64_t round); /* 0 once the loop is over */
void repro_stop(void);                            /* ends the run, with the checks that are due */

/* Follows a call that need not fill in these handles: any after an error, and otherwise those past `promised`. */
typedef struct {
    const char *name;
    const void *value;
} repro_named_handle;

#define MAY_STAY_NULL(promised, ...) repro_may_stay_null(promised, (const repro_named_handle[]){__VA_ARGS__, {NULL, NULL}})
void repro_may_stay_null(uint64_t promised, const repro_named_handle *handles);

/* Describes `count` values of an OpenCL C type, such as "float4". */
typedef struct {
    enum {
        REPRO_VALUES, REPRO_FILL, REPRO_INT_RAMP, REPRO_FLOAT_RAMP, REPRO_INT_RANDOM, REPRO_FLOAT_RANDOM,
        REPRO_FILE, REPRO_UNPADDED_FILE
    } source;
    const char *type;
    uint64_t count;
    const void *content; /* the values, or a file's path */
    uint64_t seed, integers[2];
    double reals[2];
} repro_data;

repro_data repro_values(const char *type, uint64_t count, const void *elements);
repro_data repro_fill(const char *type, uint64_t count, const void *element);
repro_data repro_int_ramp(const char *type, uint64_t count, uint64_t start, uint64_t step);
repro_data repro_float_ramp(const char *type, uint64_t count, double start, double step);
repro_data repro_int_random(const char *type, uint64_t count, uint64_t seed, uint64_t min, uint64_t max);
repro_data repro_float_random(const char *type, uint64_t count, uint64_t seed, double min, double max);
repro_data repro_file(const char *type, uint64_t count, const char *path, uint64_t offset);
repro_data repro_unpadded_file(const char *type, uint64_t count, const char *path, uint64_t offset);
repro_data repro_saved_values(const char *type, uint64_t count, const char *variant, const char *key);

/* Host memory, which is never freed. Poison is 0xCD bytes, so that a read which does nothing cannot pass. */
void *repro_memory(repro_data data);
void *repro_program_file(const char *path, size_t *size); /* reads all of it, however it has been edited */
void *repro_poisoned_memory(uint64_t size);
void repro_store(void *memory, repro_data data);
void repro_poison(void *memory, uint64_t size);

/* A mapped image: slices of `count` rows of `width` bytes. In `packed` the rows have no padding. */
typedef struct {
    void *start;
    size_t width, count, slices, row_pitch, slice_pitch;
} repro_rows;

void repro_copy_to_rows(repro_rows rows, const void *packed);
void repro_copy_from_rows(repro_rows rows, void *packed);

/* One satisfied bound is enough, as in WITHIN(ABS(1e-6), ULP(4)). */
typedef struct {
    int has_abs, has_rel, has_ulp;
    double abs, rel;
    uint64_t ulp, outliers; /* that many elements may miss every bound */
    repro_data each;        /* an absolute bound for each value, if its count is not 0 */
} repro_tolerance;

#define EXACTLY ((repro_tolerance){0})
#define WITHIN(...) ((repro_tolerance){__VA_ARGS__})
#define ABS(bound) .has_abs = 1, .abs = bound
#define REL(bound) .has_rel = 1, .rel = bound
#define ULP(bound) .has_ulp = 1, .ulp = bound
#define EACH(bounds) .each = bounds
#define OUTLIERS(count) .outliers = count

/* Checks, which end the run if they fail. Those `at_end` let it go on, and are made once a call has waited
 * for their read, or else after the last step. */
typedef enum { REPRO_EQUALS, REPRO_AT_LEAST, REPRO_AT_MOST, REPRO_CONTAINS } repro_relation;

void repro_expect(const void *memory, repro_data expected, repro_tolerance bounds);
void repro_expect_at_end(const void *memory, repro_data expected, repro_tolerance bounds);
void repro_expect_text(const char *subject, const void *memory, size_t room, repro_relation how, const char *text);
void repro_expect_signed(const char *subject, int64_t actual, repro_relation how, int64_t expected);
void repro_expect_unsigned(const char *subject, uint64_t actual, repro_relation how, uint64_t expected);
/* Gives the wrong values that a signature under `observed` names, for the next repro_expect. */
void repro_known_bad_values(int signature, repro_data got);
/* Keeps values for another run's repro_saved_values. */
void repro_save_values(const void *memory, uint64_t size, const char *key);
void repro_save_values_at_end(const void *memory, uint64_t size, const char *key);

/* Runs each function on a thread of its own. They are released together, and this returns when all have. */
typedef void (*repro_steps)(void);
void repro_run_threads(const repro_steps *steps, int count);

/* Returns the user data for repro_on_event or repro_on_destruction, which count their calls and run `steps`.
 * `earlier` is what this returned for the same step last time. The captured values are copied. */
typedef void (*repro_callback_steps)(const uint64_t *captured);
void *repro_register(void *earlier, const char *name, repro_callback_steps steps, const uint64_t *captured, size_t count);
void repro_on_event(cl_event event, cl_int told, void *user_data);
void repro_on_destruction(void *object, void *user_data);

/* Waits for the calls of a callback's latest registrations, and checks their number and status. */
#define REPRO_ANY_STATUS INT64_MAX
#define REPRO_ANY_ERROR INT64_MIN
void repro_expect_calls(void *callback, const char *name, uint64_t registrations, uint64_t times, int64_t status);

/* Each measured step has a slot. Its check follows a STEP, and does nothing before the last of all its rounds. */
typedef struct {
    double at_most; /* seconds, or a ratio to `of` or to `variant`; 0 if the step is only measured */
    const char *of, *variant, *key;
    int of_slot, is_recorded; /* for another run, which asks for it by the key */
} repro_time_limit;

void repro_start_timer(int slot);
void repro_stop_timer(int slot, uint64_t rounds);
void repro_expect_time(int slot, repro_time_limit limit);
void repro_sample_memory(int slot, uint64_t done, uint64_t rounds);
void repro_expect_no_leak(int slot, double bytes_for_each_round);

void repro_step(int first_operation, const char *const *names);
void repro_next_operation(int number);
void repro_calling(const char *call, int line);
int repro_returned(cl_int code);
void repro_accept(const cl_int *codes, size_t count);
void repro_building(const cl_program *program);
void repro_build_logs_of(const cl_device_id *devices, size_t count); /* if not of the selected device */

/* ---- The rest of the spec, as tables. Lists end with NULL, or with an entry of zeros. ---- */

#define REPRO_LIST(...) ((const char *const[]){__VA_ARGS__})

/* A string literal that may hold zeros. */
typedef struct {
    const char *bytes;
    size_t size;
} repro_bytes;

#define REPRO_BYTES(literal) {literal, sizeof literal - 1}

typedef struct {
    const char *platform, *name, *driver, *type;
    int has_index;
    long long index;
} repro_selector;

typedef struct {
    const char *name, *wording;
} repro_ability;

typedef struct {
    const char *const *extensions, *opencl, *opencl_c;
    uint64_t work_group_size, local_memory, allocation;
    const repro_ability *abilities, *for_objects; /* those that `requires` names, and those that objects need */
    const repro_selector *devices;
    int device_count;
    const char *devices_wording;
} repro_requires;

typedef struct {
    const char *name, *value;
} repro_variable;

/* Each list holds alternatives. One that is left out matches anything. */
typedef struct {
    const char *const *symptom, *const *step, *const *call, *const *error, *const *signal, *const *message;
    int has_got;
} repro_signature;

/* A failure of a capture that shows what the device lacks. With positions, only those operations can show it. */
typedef struct {
    const char *reason;
    repro_signature signature;
    const int *positions;
    int position_count, overrules_observed;
} repro_refusal;

/* A flaw of the spec, which explains these symptoms between two operations. REPRO_NEVER stands for the exit. */
typedef struct {
    const char *const *symptoms;
    int first, last;
    const char *text, *const *log_texts; /* if there are any, the build log must hold one */
} repro_finding;

#define REPRO_NEVER INT32_MAX

/* Once the call at `position` has succeeded, the check at `check` is due, except for its latest `lag` rounds. */
typedef struct {
    int position, check, lag;
} repro_due_check;

/* The call at `position` is given a handle that may have stayed NULL. If it has, `text` explains any failure. */
typedef struct {
    int position;
    const char *name, *text;
} repro_handle_use;

/* What a run does on devices of one name, or with `features` on those that differ from it only in suffixes. */
typedef struct {
    const char *device, *const *features;
    int binaries;               /* the value of repro_binaries */
    const char *refusal;        /* why there is no binary */
    int source_stands_in;       /* the refusal yields to --allow-source */
    const char *const *loaded;  /* programs and their binaries, in turn */
    const char *const *from_source;
    const repro_ability *needs; /* without which a failure would say nothing */
    const repro_finding *findings;
    const repro_due_check *due_checks; /* this list and the next are in the order of their positions */
    const repro_handle_use *handle_uses;
    int due_check_count, handle_use_count;
    int some_output_after, all_output_after; /* the operations after which printed text is due */
    int builds;
    double allocated_bytes;
    int likeness;               /* the least that the device must have to that of a capture */
    const repro_refusal *allowed_refusals;
} repro_choice;

typedef struct {
    const char *variant; /* NULL for the main run */
    repro_steps steps;
    int is_concurrent, starts_in_threads;
    int is_control, has_own_device, attempts;
    double timeout;
    repro_selector device, captured_on;
    repro_requires requires;
    const char *const *setup;
    const repro_variable *env;
    const char *const *takes_values_from; /* variants, which come earlier in the list of runs */
    repro_bytes expected_stdout;
    int stdout_in_any_order;
    const char *checked_json, *checked_text; /* what a pass has checked */
    const repro_signature *observed;
    int signature_count;
    const repro_choice *choices;
    const char *vacuity; /* why a clean run shows nothing */
    int wants_out_of_order, has_user_events;
    int is_cold;         /* it does without the drivers' caches */
} repro_run;

typedef struct {
    const char *path;
    uint64_t size;
    uint32_t crc32;
} repro_packed_file;

typedef struct {
    const char *title, *bundle, *version;
    const char *folder; /* of the files, from that of repro.c */
    const repro_packed_file *files;
    const repro_run *runs;
    int run_count;
} repro_spec;

int repro_main(int argc, char **argv, const repro_spec *spec, const char *source_path);

#ifdef REPRO_FOR_REPLAY
/* What `clrepro replay` has decided about an attempt of the one run in its table. */
typedef struct {
    const char *key, *variant, *path;
} repro_job_file;

typedef struct {
    const char *library; /* the driver, or NULL for the system's loader */
    unsigned platform_index, index;
    const char *platform_version, *name, *driver, *type, *extensions;
    const char *processor; /* for the embedded PoCL, with the place for it in its device */
    int processor_word, keeps_whole_output;
    double timeout;
    const repro_job_file *recordings;
} repro_job;

int repro_attempt_main(int argc, char **argv, const repro_spec *spec, const repro_job *job);
#endif

/* A self-contained build has its files inside, and no path of the machine that built it. */
#ifdef REPRO_EMBED_FILES
#define REPRO_SOURCE_PATH NULL
#else
#define REPRO_SOURCE_PATH __FILE__
#endif
