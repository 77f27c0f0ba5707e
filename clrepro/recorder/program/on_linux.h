/* ---- What the recorder needs of Linux, beyond what an exported program does ---- */
#ifndef _WIN32

#include <sys/file.h>

#define LIST_SEPARATOR ":"
#define has_own_window() (repro_can_ask() && getenv("CLREPRO_OWN_WINDOW"))
#define open_named_by_application(path) (is_file(path) ? fopen(path, "rb") : NULL)
#define follow_shortcut(command) (void)0
#define HOW_TO_BROWSE ""
#define browse_for_program() NULL
#define with_variables_expanded(path) (path)
#define is_absolute(path) (*(path) == '/')

static int to_guard = -1; /* the guard reads from this pipe until the recorder has gone */

static void nap_for(double seconds)
{
    nanosleep(&(struct timespec){0, (long)(seconds * 1e9)}, NULL);
}

static double seconds_since_1970(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int is_file(const char *path)
{
    struct stat info;
    return !stat(path, &info) && S_ISREG(info.st_mode);
}

static int exists(const char *path)
{
    return !lstat(path, &(struct stat){0});
}

/* Renames a file over another, on the disk itself, and returns whether it could. */
static int replace_file(const char *from, const char *to)
{
    if (rename(from, to))
        return 0;
    char *path = repro_folder_of(to);
    int folder = open(path, O_RDONLY | O_CLOEXEC);
    fsync(folder);
    close(folder);
    free(path);
    return 1;
}

/* Returns the folder for what must outlast a restart, as the one for temporary files need not. */
static const char *state_folder(void)
{
    const char *chosen = getenv("XDG_STATE_HOME");
    return chosen && *chosen == '/' ? chosen : repro_format("%s/.local/state", repro_home_folder());
}

static void for_each_entry(const char *path, void (*visit)(const char *name))
{
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder)) != NULL;)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            visit(entry->d_name);
    if (folder)
        closedir(folder);
}

static int held_lock = -1;

/* Locks a file until this process ends or unlocks it, and returns whether it could. */
static int take_lock(const char *path, int waits)
{
    struct stat info;
    held_lock = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    return !fstat(held_lock, &info) && info.st_uid == geteuid() && !flock(held_lock, LOCK_EX | (waits ? 0 : LOCK_NB));
}

static void release_lock(void)
{
    close(held_lock);
    held_lock = -1;
}

static void flush_mapping(const char *path, char *start, size_t flushed, size_t size)
{
    (void)path, (void)flushed;
    msync(start, size, MS_SYNC);
}

/* A file manager starts a program without a terminal. Then this starts it again inside one. */
static void open_window_if_needed(const char *self)
{
    static const char *const terminals[][2] = {
        {"x-terminal-emulator", "-e"}, {"gnome-terminal", "--"}, {"ptyxis", "--"}, {"konsole", "-e"},
        {"xfce4-terminal", "-x"},      {"xterm", "-e"},
    };
    if (!(getenv("DISPLAY") || getenv("WAYLAND_DISPLAY")) || getenv("CLREPRO_OWN_WINDOW")
            || open("/dev/tty", O_RDONLY | O_CLOEXEC) >= 0)
        return;
    setenv("CLREPRO_OWN_WINDOW", "1", 1);
    for (size_t at = 0; at < REPRO_COUNT(terminals); at++)
        execlp(terminals[at][0], terminals[at][0], terminals[at][1], self, (char *)NULL);
}

/* Returns the file that a command's first word would start, or NULL. */
static const char *find_program(const char *name)
{
    if (strchr(name, '/'))
        return is_file(name) ? repro_absolute(name) : NULL;
    char *folders = repro_format("%s", getenv("PATH") ? getenv("PATH") : "/usr/bin:/bin");
    for (char *folder = strtok(folders, ":"); folder; folder = strtok(NULL, ":")) {
        const char *path = repro_format("%s/%s", folder, name);
        if (is_file(path) && !access(path, X_OK))
            return repro_absolute(path);
    }
    return is_file(name) ? repro_absolute(name) : NULL;
}

/* Returns the loader that the program is linked to, or NULL. */
static const char *linked_loader(const char *program)
{
    char line[8192], *found = NULL;
    setenv("CLREPRO_PROGRAM", program, 1);
    FILE *listing = popen("ldd \"$CLREPRO_PROGRAM\" 2>/dev/null </dev/null", "r");
    unsetenv("CLREPRO_PROGRAM");
    while (listing && fgets(line, sizeof line, listing)) {
        char *arrow = strstr(line, " => /"), *end = strrchr(line, '(');
        if (!strncmp(line, "\tlibOpenCL.so", strlen("\tlibOpenCL.so")) && arrow && end)
            found = repro_format("%.*s", (int)(end - 1 - (arrow + 4)), arrow + 4);
    }
    if (listing)
        pclose(listing);
    return found;
}

/* Puts the layer in the loader's place, if the loader takes no layers. */
static void stand_in_for_loader(const char *program, const char *layer)
{
    const char *linked = linked_loader(program), *loader = linked;
    void *library = linked ? NULL : dlopen(REPRO_LOADER, RTLD_LAZY | RTLD_LOCAL); /* which loads no driver yet */
    if (library)
        loader = repro_file_holding(dlsym(library, "clGetPlatformIDs"));
    if (!loader)
        return;
    repro_text content = repro_read_file(loader, SIZE_MAX);
    if (repro_find(content.bytes, content.size, "OPENCL_LAYERS", strlen("OPENCL_LAYERS")))
        return;
    setenv("CLREPRO_LOADER", loader, 1);
    if (symlink(layer, repro_format("%s/libOpenCL.so", repro_folder_of(layer))))
        repro_give_up("cannot write beside %s: %s", layer, strerror(errno));
    prepend_to_variable("LD_LIBRARY_PATH", repro_folder_of(layer), LIST_SEPARATOR);
    if (linked) /* its own run path may come before LD_LIBRARY_PATH */
        prepend_to_variable("LD_PRELOAD", strchr(layer, ' ') ? REPRO_LOADER : layer, " ");
}

static const char *cache_home;

static void link_into_cache_mirror(const char *name)
{
    if (!repro_listed(CACHES_IN_CACHE_HOME, name) && symlink(repro_format("%s/%s", cache_home, name), in_work_folder("cache/%s", name)))
        repro_give_up("cannot write to %s: %s", repro_scratch, strerror(errno));
}

/* Gives the application a cache folder with links to all of the user's but the kernel caches. */
static void hide_cache_folders(void)
{
    const char *chosen = getenv("XDG_CACHE_HOME");
    cache_home = chosen && *chosen ? repro_absolute(chosen) : repro_format("%s/.cache", repro_home_folder());
    int is_needed = 0;
    for (const char *const *name = CACHES_IN_CACHE_HOME; *name; name++)
        is_needed |= exists(repro_format("%s/%s", cache_home, *name));
    if (is_needed && !repro_make_folder(in_work_folder("cache"))) {
        for_each_entry(cache_home, link_into_cache_mirror);
        setenv("XDG_CACHE_HOME", in_work_folder("cache"), 1);
    }
}

/* Starts a process that saves the recording if this one is killed. It is no child, so it counts as no application. */
static void start_guard(void)
{
    int ends[2];
    fflush(NULL);
    if (pipe2(ends, O_CLOEXEC))
        return;
    pid_t middle = fork(), leader = 0;
    if (middle) {
        close(ends[0]);
        to_guard = ends[1];
        waitpid(middle, NULL, 0);
        return;
    }
    setsid();
    if (fork())
        _exit(0);
    close(ends[1]);
    close(held_lock);
    for (int descriptor = 0, nothing = open("/dev/null", O_RDWR); descriptor <= 2; descriptor++)
        dup2(nothing, descriptor);
    while (read(ends[0], &leader, sizeof leader) > 0)
        continue;
    if (leader)
        kill(-leader, SIGKILL);
    take_over_as_guard();
}

static void tell_guard(pid_t leader)
{
    void (*earlier)(int) = signal(SIGPIPE, SIG_IGN);
    if (write(to_guard, &leader, sizeof leader) < 0)
        to_guard = -1;
    signal(SIGPIPE, earlier);
}

/* Starts the application out of Ctrl-C's reach, so that it cannot tidy its hang away. Returns why not, or NULL. */
static const char *start_application(const char *program, const char *const *command, repro_child *child)
{
    int failure[2], error = 0;
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* what a launcher leaves behind stays ours */
    if (pipe2(failure, O_CLOEXEC) || (*child = fork()) < 0)
        return strerror(errno);
    if (!*child) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGXFSZ, SIG_DFL);
        execvp(program, (char *const *)command);
        error = errno;
        _exit(write(failure[1], &error, sizeof error) < 0);
    }
    tell_guard(*child);
    close(failure[1]);
    int has_failed = read(failure[0], &error, sizeof error) > 0;
    close(failure[0]);
    return has_failed ? strerror(error) : NULL;
}

#define id_of(child) ((word)(child))
#define process_with_id(id) ((repro_child)(id))

/* Returns the parent of a process that is running, or else 0. */
static pid_t parent_of(pid_t process)
{
    const char *name_end = strrchr(repro_proc_file(process, "stat"), ')');
    if (!name_end || strlen(name_end) < 5)
        return 0;
    pid_t parent = atoi(name_end + 4);
    int is_zombie = name_end[2] == 'Z' && strstr(repro_proc_file(process, "status"), "\nThreads:\t1\n");
    return is_zombie ? 0 : parent;
}

/* Returns whether the process is running, and is the application or one that it started. */
static int is_running_for_us(repro_child leader, word process)
{
    (void)leader;
    for (pid_t ancestor = (pid_t)process; (ancestor = parent_of(ancestor)) != 0;)
        if (ancestor == getpid())
            return 1;
    return 0;
}

/* Sends a signal to each running child, and returns how many there are. With 0 it only counts. */
static int signal_children(repro_child leader, int number)
{
    int count = 0;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes)) != NULL;) {
        pid_t process = atoi(entry->d_name);
        if (process && parent_of(process) == getpid())
            count += !kill(process, number);
        else if (process && process != leader)
            waitpid(process, NULL, WNOHANG);
    }
    if (processes)
        closedir(processes);
    return count;
}

/* Collects the orphans that have ended, as the system would have. The leader's status is for repro_has_ended. */
static void collect_orphans(repro_child leader)
{
    for (siginfo_t ended = {0}; !waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) && ended.si_pid && ended.si_pid != leader;)
        waitpid(ended.si_pid, NULL, 0), ended.si_pid = 0;
}

#define is_anything_running(leader) (signal_children(leader, 0) > 0)

static void end_application(repro_child leader)
{
    kill(-leader, SIGKILL);
    for (double start = repro_clock(); signal_children(leader, SIGKILL) && repro_clock() < start + 5;)
        nap_for(0.01);
    tell_guard(0);
    waitpid(leader, NULL, WNOHANG);
}

/* Returns the signal that ended the application, also where a shell reports that of its child. */
static const char *signal_of(repro_process_end end)
{
    return end.status > 128 && end.status < 160 ? repro_signal_name((int)end.status - 128) : end.signal;
}

#endif
