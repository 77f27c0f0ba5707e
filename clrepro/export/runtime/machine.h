/* ---- What is not the driver's fault: a compiler at work, a full disk, a limit ---- */

/* Returns whether a text holds one of a list of parts. */
static int repro_holds_any(const char *bytes, size_t size, const char *const *parts)
{
    for (; bytes && *parts; parts++)
        if (repro_find(bytes, size, *parts, strlen(*parts)))
            return 1;
    return 0;
}

#ifdef __linux__
#include <sys/statvfs.h>

/* Returns a small file about a thread, or about the process that has this id. The text lasts until the next call. */
static const char *repro_proc_file(long thread, const char *name)
{
    static repro_text content;
    char path[96];
    snprintf(path, sizeof path, "/proc/%ld/task/%ld/%s", thread, thread, name);
    free(content.bytes);
    return (content = repro_read_file(path, 1 << 24)).bytes;
}

/* Returns a size from the child's status, such as that of "VmPeak:", or 0 if it has ended. */
static uint64_t repro_status_bytes(repro_child child, const char *label)
{
    const char *line = strstr(repro_proc_file(child, "status"), label);
    return line ? 1024 * strtoull(line + strlen(label), NULL, 10) : 0;
}

/* It grows when the driver loads or generates code, which is how a compilation ends. */
#define repro_code_size(child) repro_status_bytes(child, "VmLib:")

/* Returns the bytes that the child has left under a limit on memory, or infinity if there is none. */
static double repro_memory_left(repro_child child)
{
    struct rlimit limit;
    double left = INFINITY;
    if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
        left = (double)limit.rlim_cur - (double)repro_status_bytes(child, "VmPeak:");
    if (!getrlimit(RLIMIT_DATA, &limit) && limit.rlim_cur != RLIM_INFINITY)
        left = fmin(left, (double)limit.rlim_cur - (double)repro_status_bytes(child, "VmData:"));
    return left;
}

static char repro_state_letter(long thread)
{
    const char *name_end = strrchr(repro_proc_file(thread, "stat"), ')');
    return name_end && name_end[1] ? name_end[2] : '?';
}

static int repro_has_busy_child(long thread)
{
    char *children = repro_format("%s", repro_proc_file(thread, "children")), *at = children;
    int is_busy = 0;
    for (long child; !is_busy && (child = strtol(at, &at, 10)) != 0;)
        is_busy = strchr("RD", repro_state_letter(child)) != NULL;
    free(children);
    return is_busy;
}

/* Stops the child for a moment, and adds the names of the files whose code these threads of it are in. */
static void repro_add_running_libraries(repro_text *names, repro_child child, const long *threads, size_t count)
{
    double deadline = repro_clock() + 0.2;
    kill(child, SIGSTOP);
    for (size_t at = 0; at < count; at++) {
        while (repro_state_letter(threads[at]) != 'T' && repro_clock() < deadline)
            repro_nap();
        const char *last_word = strrchr(repro_proc_file(threads[at], "syscall"), ' ');
        uint64_t offset, address = last_word ? strtoull(last_word, NULL, 16) : 0;
        const char *path = repro_find_in_map(repro_proc_file(child, "maps"), address, &offset);
        repro_add(names, "%s\n", path ? strrchr(path, '/') : "");
    }
    kill(child, SIGCONT);
}

/* Looks at where the busy threads are. That disturbs them, so it is done only at the timeout. */
static int repro_is_compiling(repro_child child, int is_build)
{
    int is_compiling = 0;
    for (int sample = 0, elsewhere = 0; !is_compiling && sample < REPRO_SAMPLES && elsewhere < REPRO_DECISIVE_SAMPLES; sample++) {
        long busy[16];
        size_t count = 0;
        repro_text names = {0};
        DIR *folder = opendir(repro_format("/proc/%ld/task", (long)child));
        for (struct dirent *entry; folder && (entry = readdir(folder)) != NULL;) {
            long thread = atol(entry->d_name);
            if (thread && count < REPRO_COUNT(busy) && repro_state_letter(thread) == 'R')
                busy[count++] = thread;
            is_compiling |= thread && repro_has_busy_child(thread); /* such as a linker */
        }
        if (folder)
            closedir(folder);
        is_compiling |= count && is_build;
        if (count && !is_compiling)
            repro_add_running_libraries(&names, child, busy, count);
        is_compiling |= repro_holds_any(names.bytes, names.size, REPRO_COMPILER_LIBRARIES);
        elsewhere += !repro_holds_any(names.bytes, names.size, REPRO_SUPPORT_LIBRARIES);
        free(names.bytes);
        repro_nap();
    }
    return is_compiling;
}

/* Returns whether a folder, or else the nearest one above it that exists, has no room for a compilation. */
static int repro_is_folder_full(const char *folder)
{
    struct statvfs disk;
    char *path = repro_absolute(folder);
    while (statvfs(*path ? path : "/", &disk)) {
        if (!strrchr(path, '/'))
            return 0;
        *strrchr(path, '/') = 0;
    }
    return (disk.f_blocks && (uint64_t)disk.f_bavail * disk.f_frsize < REPRO_COMPILER_DISK_BYTES)
        || (disk.f_files && !disk.f_favail);
}

static int repro_is_disk_full(void)
{
    const char *cache = getenv("POCL_CACHE_DIR") ? getenv("POCL_CACHE_DIR") : getenv("XDG_CACHE_HOME");
    return repro_is_folder_full(cache && *cache ? cache : repro_format("%s/.cache", repro_home_folder()))
        || repro_is_folder_full(repro_temporary_root());
}
#else
#define repro_code_size(child) 0
#define repro_memory_left(child) INFINITY
#define repro_is_compiling(child, is_build) 0
#define repro_is_disk_full() 0
#endif

/* Returns what is wrong with the machine, if that can have caused the failure, and otherwise NULL. */
static const char *repro_machine_trouble(const repro_choice *choice, const repro_record *record, double memory_left)
{
    static const cl_int resource_codes[] = REPRO_RESOURCE_CODES;
    const repro_text err = record->err;
    int is_error = record->ending == REPRO_ENDING_ERROR, has_hung = record->ending == REPRO_ENDING_HANG;
    int is_refusal = is_error && record->code && repro_listed(REPRO_BUILDS, record->call);
    for (size_t at = 0; at < REPRO_COUNT(resource_codes); at++)
        is_refusal |= is_error && record->code == resource_codes[at];
    if (!is_refusal && !has_hung && record->ending != REPRO_ENDING_CRASH)
        return NULL;
    if (repro_same(record->signal, "SIGXFSZ") || repro_holds_any(err.bytes, err.size, REPRO_FILE_SIZE_TEXTS))
        return REPRO_FILE_SIZE_LIMIT;
    if (repro_holds_any(err.bytes, err.size, REPRO_FULL_DISK_TEXTS)
        || (!has_hung && (!choice || choice->builds) && repro_is_disk_full()))
        return REPRO_DISK_FULL;
    double needed = REPRO_MEMORY_MARGIN_BYTES + (is_refusal && choice ? choice->allocated_bytes : 0);
    if (memory_left < needed || (memory_left < INFINITY && repro_holds_any(err.bytes, err.size, REPRO_MEMORY_TEXTS)))
        return REPRO_MEMORY_LIMIT;
    return NULL;
}
