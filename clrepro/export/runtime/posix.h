/* ---- The operating system: Linux and its relatives ---- */
#ifndef _WIN32

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif
#ifdef REPRO_LOAD_OPENCL
#include <dlfcn.h>
#define REPRO_LOADER "libOpenCL.so.1"
#define repro_load_library(name) dlopen(name, RTLD_NOW | RTLD_GLOBAL)
#define repro_symbol(library, name) dlsym(library, name)
#endif

#define REPRO_HANG_UP_SIGNAL SIGHUP
#define repro_seek(file, offset) fseeko(file, (off_t)(offset), SEEK_SET)
#define repro_getenv getenv
#define repro_make_folder(path) mkdir(path, 0700)
#define repro_enter chdir
#define repro_remove remove
#define repro_dup dup
#define repro_dup2 dup2
#define repro_exit_at_once _exit
#define repro_unmap_file munmap
#define repro_sync(file) fsync(fileno(file))
#define repro_can_ask() (isatty(0) && isatty(2))
#define repro_double_clicked() 0
#define repro_read_console_line() NULL /* stdin gives UTF-8 already */
#define repro_pause(seconds) sleep((unsigned)(seconds))
#define repro_tdr_setting(name) 0.0 /* only Windows crashes when it has to reset a GPU too often */
#define repro_process_id() getpid()

typedef pid_t repro_child;

static FILE *repro_open(const char *path, const char *mode)
{
    return fopen(path, mode);
}

static void repro_print(FILE *stream, const char *text)
{
    fputs(text, stream);
}

/* Returns whether somebody typed an answer within the time. */
static int repro_wait_for_typing(int seconds)
{
    struct pollfd input = {0, POLLIN, 0};
    return poll(&input, 1, 1000 * seconds) > 0;
}

static void repro_setenv(const char *name, const char *value_or_null)
{
    value_or_null ? setenv(name, value_or_null, 1) : unsetenv(name);
}

static char *repro_absolute(const char *path)
{
    char *current = getcwd(NULL, 0);
    return *path == '/' || !current ? repro_format("%s", path) : repro_format("%s/%s", current, path);
}

/* Returns the path of this executable. */
static const char *repro_start_up(int *argc, char ***argv)
{
    char *self = realpath("/proc/self/exe", NULL);
    (void)argc;
    signal(SIGCHLD, SIG_DFL); /* where it is inherited as ignored, a child's status is lost */
    signal(SIGXFSZ, SIG_IGN); /* so that a write past the limit gets a message; a worker undoes this */
    return self ? self : strchr(**argv, '/') ? repro_absolute(**argv) : **argv;
}

static const char *repro_temporary_root(void)
{
    return getenv("TMPDIR") && *getenv("TMPDIR") ? repro_absolute(getenv("TMPDIR")) : "/tmp";
}

static const char *repro_host_name(void)
{
    struct utsname names;
    return uname(&names) ? "" : repro_format("%s", names.nodename);
}

static const char *repro_user_name(void)
{
    for (const char *const *name = REPRO_LIST("LOGNAME", "USER", "LNAME", "USERNAME", NULL); *name; name++)
        if (getenv(*name) && *getenv(*name))
            return getenv(*name);
    const struct passwd *account = getpwuid(getuid());
    return account ? repro_format("%s", account->pw_name) : "";
}

static const char *repro_home_folder(void)
{
    const struct passwd *account = getenv("HOME") ? NULL : getpwuid(getuid());
    return getenv("HOME") ? getenv("HOME") : account ? repro_format("%s", account->pw_dir) : "";
}

/* Returns 0 for a file that is missing. */
static uint64_t repro_file_size(const char *path)
{
    struct stat info;
    return stat(path, &info) ? 0 : (uint64_t)info.st_size;
}

static void repro_remove_tree(const char *path)
{
    DIR *folder = unlink(path) ? opendir(path) : NULL; /* a link is removed, never followed */
    for (struct dirent *entry; folder && (entry = readdir(folder)) != NULL;)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            repro_remove_tree(repro_format("%s/%s", path, entry->d_name));
    if (folder)
        closedir(folder);
    rmdir(path);
}

static void *repro_map_file(const char *path, size_t size)
{
    int file = open(path, O_RDWR);
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static void repro_cut_file(const char *path, size_t limit)
{
    if (repro_file_size(path) > limit && truncate(path, (off_t)limit))
        repro_give_up("cannot shorten %s: %s", path, strerror(errno));
}

static double repro_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Points descriptor 1 or 2 at the end of a file. */
static void repro_redirect(int descriptor, const char *path)
{
    int file = open(path, O_WRONLY | O_APPEND);
    if (file < 0 || dup2(file, descriptor) < 0)
        repro_give_up("cannot write %s: %s", path, strerror(errno));
    close(file);
}

static int repro_worker_main(const char *scratch);

static repro_child repro_start_child(const char *self, const char *scratch, const char *out, const char *err)
{
    pid_t child = fork();
    if (child < 0)
        repro_give_up("cannot start a process: %s", strerror(errno));
    if (child)
        return child;
    setsid(); /* a group of its own, so that a linker which the driver starts ends with it */
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    struct rlimit no_core = {0, 0}; /* writing one can take long enough to turn a crash into a hang */
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(open("/dev/null", O_RDONLY), 0);
    dup2(open(out, O_WRONLY | O_APPEND), 1);
    dup2(open(err, O_WRONLY | O_APPEND), 2);
    char *const arguments[] = {(char *)self, REPRO_WORKER_FLAG, (char *)scratch, NULL};
    strchr(self, '/') ? execv(self, arguments) : execvp(self, arguments);
    if (errno == ENOEXEC) /* under an emulator such as qemu-user, the system cannot start this program itself */
        exit(repro_worker_main(scratch));
    perror(self);
    _exit(REPRO_OWN_FAULT);
}

static const char *repro_signal_name(int number)
{
#define REPRO_NAMED(signal) case signal: return #signal;
    switch (number) {
        REPRO_NAMED(SIGABRT) REPRO_NAMED(SIGBUS) REPRO_NAMED(SIGFPE) REPRO_NAMED(SIGHUP) REPRO_NAMED(SIGILL)
        REPRO_NAMED(SIGINT) REPRO_NAMED(SIGKILL) REPRO_NAMED(SIGPIPE) REPRO_NAMED(SIGQUIT) REPRO_NAMED(SIGSEGV)
        REPRO_NAMED(SIGSYS) REPRO_NAMED(SIGTERM) REPRO_NAMED(SIGTRAP) REPRO_NAMED(SIGXCPU) REPRO_NAMED(SIGXFSZ)
        REPRO_NAMED(SIGALRM) REPRO_NAMED(SIGUSR1) REPRO_NAMED(SIGUSR2)
    }
    return repro_format("signal %d", number);
}

static void repro_nap(void)
{
    struct timespec nap = {0, 5000000};
    nanosleep(&nap, NULL);
}

/* Waits a moment, and returns whether the child has ended. It stays a zombie, so that its id is still its own. */
static int repro_has_ended(repro_child child, repro_process_end *end)
{
    siginfo_t info = {0};
    repro_nap();
    if (waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) || !info.si_pid)
        return 0;
    end->signal = info.si_code == CLD_EXITED ? NULL : repro_signal_name(info.si_status);
    end->status = info.si_code == CLD_EXITED ? info.si_status : 0;
    return 1;
}

/* Returns whether a signal or a debugger has stopped the child. */
static int repro_is_stopped(repro_child child)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/stat", (long)child);
    repro_text line = repro_read_file(path, 256);
    const char *name_end = strrchr(line.bytes, ')');
    int is_stopped = name_end && (!strncmp(name_end, ") T", 3) || !strncmp(name_end, ") t", 3));
    free(line.bytes);
    return is_stopped;
}

/* Ends the child and what it started, and returns whether it went. One inside a wedged kernel driver does not. */
static int repro_end_child(repro_child child)
{
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    for (double start = repro_clock(); repro_clock() < start + 5; repro_nap())
        if (waitpid(child, NULL, WNOHANG))
            return 1;
    return 0;
}

/* Returns the file that holds an address, by a process's memory map, and sets the offset into that file. */
static const char *repro_find_in_map(const char *map, uint64_t address, uint64_t *offset)
{
    const char *file = "";
    unsigned long long base = 0, start, end;
    for (const char *line = map; sscanf(line, "%llx-%llx", &start, &end) == 2;) {
        int length = (int)strcspn(line, "\n"), before_path = (int)strcspn(line, "/\n");
        const char *path = repro_format("%.*s", length - before_path, line + before_path);
        if (*path && strcmp(path, file))
            file = path, base = start;
        if (start <= address && address < end)
            return *offset = address - base, *path ? path : NULL;
        line += length + (line[length] != 0);
    }
    return NULL;
}

static const char *repro_file_holding(const void *address)
{
    uint64_t offset;
    return repro_find_in_map(repro_read_file("/proc/self/maps", 1 << 24).bytes, (uintptr_t)address, &offset);
}

/* Returns what follows `label` on the first line of a file that starts with it, without punctuation around it. */
static char *repro_read_field(const char *path, const char *label)
{
    char *text = repro_format("\n%s", repro_read_file(path, 1 << 16).bytes);
    char *value = strstr(text, repro_format("\n%s", label));
    if (!value)
        return NULL;
    value += 1 + strlen(label);
    value += strspn(value, " \t:=\"");
    value[strcspn(value, "\"\n")] = 0;
    return *value ? value : NULL;
}

/* Returns the release of ROCm that a driver library is part of, or NULL. It lies in lib/ or in opencl/lib/. */
static const char *repro_amd_release(const char *board, const char *library)
{
    const char *name = strrchr(library, '/');
    (void)board;
    if (!name || strncmp(name + 1, REPRO_AMD_LIBRARY, strlen(REPRO_AMD_LIBRARY)))
        return NULL;
    for (const char *const *up = REPRO_LIST("..", "../..", NULL); *up; up++) {
        const char *path = repro_format("%.*s/%s/.info/version", (int)(name - library), library, *up);
        const char *version = repro_read_file(path, 32).bytes;
        if (strspn(version, "0123456789."))
            return repro_format("ROCm %.*s", (int)strspn(version, "0123456789."), version);
    }
    return NULL;
}

static void repro_json_host(repro_text *json)
{
    static const char *const features[] = {"sse4_2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512_fp16"};
    struct utsname names = {0};
    const char *flags = repro_read_field("/proc/cpuinfo", "flags");
    uname(&names);
    repro_json(json, "os", "{");
    repro_json_string(json, "system", names.sysname);
    repro_json_string(json, "name", repro_read_field("/etc/os-release", "PRETTY_NAME"));
    repro_json_string(json, "kernel", names.release);
    repro_json_string(json, "architecture", names.machine);
    repro_add(json, "}, \"cpu\": {\"threads\": %ld", sysconf(_SC_NPROCESSORS_ONLN));
    repro_json_string(json, "name", repro_read_field("/proc/cpuinfo", "model name"));
    repro_json(json, "features", "[");
    for (size_t at = 0; flags && at < REPRO_COUNT(features); at++)
        if (strstr(repro_format(" %s ", flags), repro_format(" %s ", features[at])))
            repro_json_public(json, NULL, features[at]);
    repro_add(json, "]}, \"gpus\": [");
    DIR *bus = opendir("/sys/bus/pci/devices");
    for (struct dirent *entry; bus && (entry = readdir(bus)) != NULL;) {
        const char *slot = repro_format("/sys/bus/pci/devices/%s", entry->d_name);
        const char *kind = repro_format("%s/class", slot), *event = repro_format("%s/uevent", slot);
        char *id = repro_read_field(event, "PCI_ID");
        if (!id || !(repro_read_field(kind, "0x03") || repro_read_field(kind, "0x12"))) /* displays and accelerators */
            continue;
        repro_json(json, NULL, "{");
        repro_json_string(json, "pci_address", entry->d_name);
        repro_json_string(json, "pci_id", repro_lowered(id));
        repro_json_string(json, "driver", repro_read_field(event, "DRIVER"));
        repro_json_string(json, "driver_version", repro_read_field(repro_format("%s/driver/module/version", slot), ""));
        repro_add(json, "}");
    }
    if (bus)
        closedir(bus);
    repro_add(json, "]");
}

#endif
