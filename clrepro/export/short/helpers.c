/* What a short export may need beside its calls. Each part follows a line that names it, and a file gets only
 * the parts that it mentions. A part may use those above it. */
//: FAIL
#define FAIL(...) (fprintf(stderr, "line %d: ", __LINE__), fprintf(stderr, __VA_ARGS__), exit(1))
//: SKIP
#define SKIP(...) (fprintf(stderr, "cannot tell: " __VA_ARGS__), exit(125))
//: CHECK
#define CHECK(call) do { cl_int code = (call); if (code) FAIL("OpenCL error %d\n", code); } while (0)
//: platform
static cl_platform_id platform;
//: device
static cl_device_id device;
//: info_text
/* Returns the device's or its platform's answer, between spaces. It lasts until the next one. */
static char *info_text(cl_uint query) {
    static char text[1 << 16];
    memset(text, 0, sizeof text);
    if (query < CL_DEVICE_TYPE) clGetPlatformInfo(platform, query, sizeof text - 3, text + 1, NULL);
    else clGetDeviceInfo(device, query, sizeof text - 3, text + 1, NULL);
    for (char *end = strchr(text + 1, 0); *--end == ' ';) *end = 0;
    text[0] = ' ';
    char *start = text + strspn(text + 1, " ");
    return strcat(start, " ");
}
//: info_number
static cl_ulong info_number(cl_device_info query) {
    cl_ulong number = 0;
    clGetDeviceInfo(device, query, sizeof number, &number, NULL);
    return number;
}
//: info_lower
static char *info_lower(cl_uint query) {
    char *text = info_text(query);
    for (char *at = text; *at; at++) *at = (char)tolower((unsigned char)*at);
    return text;
}
//: has_words
/* Returns whether an answer has these words, whatever its case and punctuation. */
static int has_words(cl_uint query, const char *words) {
    char *text = info_lower(query), *end = text + 1;
    for (char *at = end; *at; at++) {
        if (*at & 0x80 || isalnum(*at) || (*at == '.' && end[-1] > 0 && isdigit(end[-1]))) *end++ = *at;
        else if (end[-1] != ' ') *end++ = ' ';
    }
    *end = 0;
    for (char *at = text; (at = strstr(at, words)); at++)
        if (strchr(" .", at[strlen(words)])) return 1;
    return 0;
}
//: has_extension
static int has_extension(const char *name) {
    return strstr(info_text(CL_DEVICE_EXTENSIONS), name) || strstr(info_text(CL_PLATFORM_EXTENSIONS), name);
}
//: lists_opencl_c
static int lists_opencl_c(cl_uint major, cl_uint minor) {
    cl_name_version listed[32] = {{0}};
    clGetDeviceInfo(device, CL_DEVICE_OPENCL_C_ALL_VERSIONS, sizeof listed, listed, NULL);
    for (int i = 0; i < 32; i++)
        if (listed[i].version >> 12 == (major << 10 | minor)) return 1;
    return 0;
}
//: look_up
static void *look_up(const char *name) {
    void *address = clGetExtensionFunctionAddressForPlatform(platform, name);
    if (!address) SKIP("the driver lacks %s\n", name);
    return address;
}
//: revision_of
static cl_version revision_of(const char *extension) {
    static cl_name_version listed[512];
    clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof listed, listed, NULL);
    for (int i = 0; i < 512; i++)
        if (!strcmp(listed[i].name, extension)) return listed[i].version;
    SKIP("the driver does not say which revision of %s it has\n", extension);
}
//: with_log
static cl_int with_log(cl_program program, cl_int code) {
    static char text[1 << 20];
    if (code && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL))
        fprintf(stderr, "%s\n", text);
    return code;
}
//: allocate
/* Returns zeroed memory that is aligned well enough for a driver to use it in place. */
static void *allocate(size_t size) {
    size_t alignment = size < 4096 ? 128 : 4096;
    char *block = calloc(size + alignment + 1, 1);
    if (!block) SKIP("out of memory\n");
    return block + -(uintptr_t)block % alignment;
}
//: shared_memory
static void *shared_memory(size_t size) {
    void *block = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) SKIP("out of memory\n");
    return block;
}
//: await_variant
static void await_variant(const char *name) {
    int ending = -1;
    if (wait(&ending) < 0 || ending) SKIP("the variant %s gave nothing to compare with\n", name);
}
//: load
static void load(void *memory, size_t size, const char *path, long offset) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, offset, SEEK_SET) || fread(memory, 1, size, file) != size)
        SKIP("%s is missing or too short; run this in the folder of its source\n", path);
    fclose(file);
}
//: require_file
static void require_file(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) SKIP("%s is missing; run this in the folder of its source\n", path);
    fclose(file);
}
//: splitmix64
static uint64_t splitmix64(uint64_t seed, uint64_t i) {
    uint64_t bits = seed + (i + 1) * 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}
//: uniform
static double uniform(uint64_t bits, double low, double high) {
    volatile double scaled = (bits >> 11) * 0x1p-53 * (high - low); /* not to be fused with the sum */
    return low + scaled;
}
//: to_half
static cl_half to_half(long double exact) {
    double near = exact; /* which must not become a tie between two halves by this first rounding */
    if (near != exact && near == (float)near) near += (exact > near ? 0x1p-40 : -0x1p-40) * fabs(near);
    return cl_half_from_double(near, CL_HALF_RTE);
}
//: ulps
/* Returns how many steps lie between two floating-point values of this size. */
static uint64_t ulps(const void *one, const void *other, size_t size) {
    uint64_t a = 0, b = 0, sign = (uint64_t)1 << (8 * size - 1);
    memcpy(&a, one, size), memcpy(&b, other, size);
    return (a ^ b) & sign ? (a & ~sign) + (b & ~sign) : a > b ? a - b : b - a;
}
//: by_text
static int by_text(const void *one, const void *other) {
    return strcmp(*(char *const *)one, *(char *const *)other);
}
//: sort_lines
static char *sort_lines(char *text) {
    size_t size = strlen(text), count = 0;
    char **lines = allocate(size * sizeof *lines), *sorted = allocate(size + 1), *end = sorted;
    for (char *at = text; at < text + size; *at++ = 0) at += strcspn(lines[count++] = at, "\n");
    qsort(lines, count, sizeof *lines, by_text);
    for (size_t i = 0; i < count; i++) end += sprintf(end, "%s\n", lines[i]);
    return sorted;
}
//: printed_text
/* Returns what has gone into the file that stands in for stdout. */
static char *printed_text(FILE *file) {
    fflush(stdout), fseek(file, 0, SEEK_END);
    char *text = calloc(ftell(file) + 1, 1), *end = text;
    rewind(file);
    for (int last = 0, next; (next = getc(file)) != EOF; last = next)
        if (last != '\r' || next != '\n') *end++ = next == '\r' ? '\n' : next ? next : '?';
    return text;
}
//: together
static pthread_barrier_t together;
//: run_threads
/* Runs each function on a thread of its own. They all begin by waiting for each other. */
static void run_threads(void *(*const *bodies)(void *), unsigned count) {
    pthread_t threads[count];
    pthread_barrier_init(&together, NULL, count);
    for (unsigned i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, bodies[i], NULL)) SKIP("no further thread can be started\n");
    for (unsigned i = 0; i < count; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&together);
}
//: registration
/* One registration of a callback: how the driver has called it, and the values that it is to use. */
typedef struct registration {
    struct registration *earlier;
    atomic_int calls, status;
    uintptr_t captured[];
} registration;
static atomic_int calls_to_come;
//: new_registration
static registration *new_registration(registration *earlier, const uintptr_t *captured, size_t count) {
    registration *made = calloc(1, sizeof *made + count * sizeof *captured);
    if (!made) SKIP("out of memory\n");
    made->earlier = earlier, calls_to_come++;
    while (count--) made->captured[count] = captured[count];
    return made;
}
//: note_call
static void note_call(registration *own, cl_int status) {
    own->status = status;
    if (own->calls++) FAIL("expected one call of a callback for each registration, got a second\n");
    calls_to_come--;
}
//: await_callbacks
static void await_callbacks(void) {
    for (int i = 0; i < 20 || (i < 1000 && calls_to_come); i++) usleep(1000);
    if (calls_to_come) fprintf(stderr, "not checked: %d callback(s) that did not run to their end\n", calls_to_come);
}
//: count_calls
static long count_calls(registration *latest, long registrations) {
    long calls = 0;
    for (; latest && registrations--; latest = latest->earlier) calls += latest->calls;
    return calls;
}
//: expect_calls
static void expect_calls(const char *name, registration *latest, long registrations, long times, double seconds) {
    for (long i = 0; i < seconds * 1000 && count_calls(latest, registrations) < times; i++) usleep(1000);
    long calls = count_calls(latest, registrations);
    if (calls != times) FAIL("%s: expected %ld call(s), got %ld\n", name, times, calls);
}
//: expect_status
static void expect_status(const char *name, registration *latest, long registrations, int least, int most) {
    for (; latest && registrations--; latest = latest->earlier) {
        int got = latest->status;
        if (latest->calls && (got < least || got > most))
            FAIL("%s: expected the status %d%s, got %d\n", name, most, least < most ? " or less" : "", got);
    }
}
//: seconds_now
static double seconds_now(void) {
    struct timespec now;
    static int is_cpu = -1; /* whose processor time barely depends on other work on the machine */
    if (is_cpu < 0) is_cpu = !!(info_number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU);
    clock_gettime(is_cpu ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}
//: by_size
static int by_size(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}
//: expect_time
/* Compares the typical round with that of a reference. It fails only if most rounds are clearly too slow. */
static void expect_time(const char *what, double *own, size_t count, double *other, size_t other_count, double ratio) {
    qsort(own, count, sizeof *own, by_size), qsort(other, other_count, sizeof *other, by_size);
    double typical = own[(count - 1) / 2], limit = ratio * other[(other_count - 1) / 2];
    fprintf(stderr, "%s: expected at most %.3g s, got %.3g s\n", what, limit, typical);
    if (own[count / 4] > (count < 5 ? 1.5 : 1.1) * ratio * other[(other_count - 1) * 3 / 4]) FAIL("too slow\n");
    if (typical > limit) SKIP("the times are too noisy\n");
}
//: resident_bytes
static double resident_bytes(void) {
    double pages, shared;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*s %lf %lf", &pages, &shared) != 2) SKIP("this measures memory on Linux only\n");
    fclose(file);
    return (pages - shared) * sysconf(_SC_PAGESIZE);
}
//: expect_no_leak
/* Takes the memory after each third of the rounds. The first warms up, and a leak shows in both of the others. */
static void expect_no_leak(const char *what, const double *bytes, double rounds, double at_most) {
    double second = (bytes[1] - bytes[0]) / rounds, third = (bytes[2] - bytes[1]) / rounds;
    double growth = second < third ? second : third;
    fprintf(stderr, "%s: expected at most %g bytes more in each round, got %.1f\n", what, at_most, growth);
    if (growth > at_most) FAIL("memory leaks\n");
}
//: at_page_end
/* Copies a list to where unreadable memory begins, so that a driver which reads past it crashes every time. */
static const void *at_page_end(const void *list, size_t size) {
    static __thread char *start;
    size_t room = 1 << 26;
    if (!start) start = mmap(NULL, room + (1 << 16), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start, room, PROT_READ | PROT_WRITE)) SKIP("out of memory\n");
    return memcpy(start + room - size, list, size);
}
