/* ---- Stacks on Linux. Each thread unwinds itself in a signal handler, and the parent names the frames. ---- */
#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))

#include <dlfcn.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <ucontext.h>
#ifdef __GLIBC__
#include <execinfo.h>
#else
#define backtrace(frames, room) 0 /* so a stack has only its innermost frame */
#endif

#define REPRO_STACK_SIGNAL SIGURG /* ignored by default, and of no use to a driver */
#ifdef __x86_64__
#define repro_program_counter(context) ((uint64_t)(context)->uc_mcontext.gregs[REG_RIP])
#else
#define repro_program_counter(context) ((uint64_t)(context)->uc_mcontext.pc)
#endif

typedef struct {
    volatile long thread;
    volatile int is_complete;
    uint64_t addresses[REPRO_FRAMES];
} repro_noted_stack;

typedef struct {
    volatile long process, crashed_thread;
    volatile int is_waiting, noted_count;
    repro_noted_stack noted[REPRO_MOST_THREADS];
} repro_stack;

#define repro_has_faulted(stack) ((stack)->is_waiting)

static repro_stack *repro_own_stack;

/* Lists a process's threads, oldest first, and returns their number. A signal handler may call it. */
static int repro_list_threads(const char *task_folder, long *threads)
{
    enum { LENGTH_OFFSET = 16, NAME_OFFSET = 19 }; /* in a linux_dirent64 */
    char entries[1024];
    int folder = open(task_folder, O_RDONLY), count = 0;
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (unsigned short at = 0, length; at < size; at += length) {
            memcpy(&length, entries + at + LENGTH_OFFSET, sizeof length);
            if (count < REPRO_MOST_THREADS && (threads[count] = atol(entries + at + NAME_OFFSET)) != 0)
                count++;
        }
    close(folder);
    return count;
}

static void repro_note_own_frames(repro_stack *stack, long thread, const ucontext_t *context)
{
    void *frames[REPRO_FRAMES + 8];
    int number = __sync_fetch_and_add(&stack->noted_count, 1), first = 0;
    if (number < 0 || number >= REPRO_MOST_THREADS)
        return;
    repro_noted_stack *noted = &stack->noted[number];
    noted->addresses[0] = repro_program_counter(context); /* first, as unwinding may itself hang */
    __sync_synchronize();
    noted->thread = thread;
    int count = backtrace(frames, (int)REPRO_COUNT(frames));
    while (first < count && (uintptr_t)frames[first] != noted->addresses[0]) /* the handler's own */
        first++;
    for (int at = 1; at < REPRO_FRAMES && first + at < count; at++)
        noted->addresses[at] = (uintptr_t)frames[first + at];
    __sync_synchronize();
    noted->is_complete = 1;
}

/* Handles a request for this thread's stack, or a crash. A crash stops every thread, as it would without this. */
static void repro_note_stack(int number, siginfo_t *info, void *context)
{
    static long threads[REPRO_MOST_THREADS];
    repro_stack *stack = repro_own_stack;
    long thread = syscall(SYS_gettid);
    int is_crash = number != REPRO_STACK_SIGNAL, earlier_errno = errno;
    (void)info;
    if (stack->process == getpid()) { /* and not one that the driver forked */
        if (is_crash && __sync_bool_compare_and_swap(&stack->crashed_thread, 0, thread)) {
            stack->is_waiting = 1;
            for (int at = repro_list_threads("/proc/self/task", threads); at--;)
                syscall(SYS_tgkill, stack->process, threads[at], REPRO_STACK_SIGNAL);
        }
        repro_note_own_frames(stack, thread, context);
        for (double start = repro_clock(); stack->is_waiting && repro_clock() < start + 10;)
            repro_nap();
        while (stack->crashed_thread && stack->crashed_thread != thread)
            pause();
    }
    if (is_crash)
        signal(number, SIG_DFL), raise(number); /* delivered on return */
    errno = earlier_errno;
}

/* Installs the handlers. It runs before the driver loads, so the driver's own come first, as in an application. */
static void repro_prepare_stacks(repro_stack *stack)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, REPRO_STACK_SIGNAL};
    struct sigaction action = {0};
    void *frame;
    (void)backtrace(&frame, 1); /* the first one loads a library, which a handler must not */
    repro_own_stack = stack;
    stack->process = getpid();
    action.sa_sigaction = repro_note_stack;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaddset(&action.sa_mask, REPRO_STACK_SIGNAL);
    for (size_t at = 0; at < REPRO_COUNT(signals); at++)
        sigaction(signals[at], &action, NULL);
}

/* Returns `count` items in a mapped file, or NULL if they do not all lie inside it. */
static const void *repro_items_in(repro_text file, uint64_t offset, uint64_t count, size_t item_size)
{
    return offset <= file.size && count <= (file.size - offset) / item_size ? file.bytes + offset : NULL;
}

static const char *repro_build_id(repro_text file, const Elf64_Shdr *section)
{
    const Elf64_Nhdr *note = repro_items_in(file, section->sh_offset, 1, sizeof *note);
    if (!note || note->n_type != NT_GNU_BUILD_ID || note->n_namesz != 4)
        return NULL;
    const unsigned char *bytes = repro_items_in(file, section->sh_offset + sizeof *note + 4, note->n_descsz, 1);
    repro_text digits = {0};
    for (unsigned at = 0; bytes && at < note->n_descsz && at < 64; at++)
        repro_add(&digits, "%02x", bytes[at]);
    return digits.bytes;
}

static const char *repro_function_at(repro_text file, const Elf64_Shdr *table, const Elf64_Shdr *names, uint64_t address)
{
    uint64_t count = table->sh_size / sizeof(Elf64_Sym);
    const Elf64_Sym *symbols = repro_items_in(file, table->sh_offset, count, sizeof *symbols), *found = NULL;
    const char *text = repro_items_in(file, names->sh_offset, names->sh_size, 1);
    for (const Elf64_Sym *symbol = symbols; text && symbols && symbol < symbols + count; symbol++)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx && address - symbol->st_value < symbol->st_size
                && symbol->st_name < names->sh_size && (!found || ELF64_ST_BIND(found->st_info) != STB_GLOBAL))
            found = symbol;
    return found ? repro_format("%.*s", (int)fmin(1000, (double)(names->sh_size - found->st_name)), text + found->st_name) : NULL;
}

/* Fills in a frame's function and identity from its module's file. `offset` lies inside the frame's instruction. */
static void repro_read_symbols(repro_frame *frame, const char *path, uint64_t offset)
{
    int descriptor = strncmp(path, "/dev/", 5) || !strncmp(path, "/dev/shm/", 9) ? open(path, O_RDONLY) : -1;
    repro_text file = {NULL, repro_file_size(path), 0};
    file.bytes = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (file.bytes == MAP_FAILED)
        return;
    const Elf64_Ehdr *header = repro_items_in(file, 0, 1, sizeof *header);
    if (header && !memcmp(header->e_ident, ELFMAG, SELFMAG)) {
        const Elf64_Phdr *segments = repro_items_in(file, header->e_phoff, header->e_phnum, sizeof *segments);
        const Elf64_Shdr *sections = repro_items_in(file, header->e_shoff, header->e_shnum, sizeof *sections);
        uint64_t base = 0;
        for (int at = header->e_phnum; segments && at--;)
            base = segments[at].p_type == PT_LOAD ? segments[at].p_vaddr - segments[at].p_offset : base;
        for (const Elf64_Shdr *section = sections; sections && section < sections + header->e_shnum; section++) {
            int has_symbols = section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM;
            if (section->sh_type == SHT_NOTE && !frame->identity)
                frame->identity = repro_build_id(file, section);
            if (has_symbols && section->sh_link < header->e_shnum && !frame->function)
                frame->function = repro_function_at(file, section, &sections[section->sh_link], base + offset);
        }
    }
    munmap(file.bytes, file.size);
}

/* Returns a C++ function's name as its source spells it, where the system's C++ library can be asked. */
static const char *repro_demangled(const char *symbol)
{
#if defined(REPRO_LOAD_OPENCL) || __GLIBC_MINOR__ >= 34 /* before which dlopen needs -ldl */
    void *library = symbol && !strncmp(symbol, "_Z", 2) ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) = library ? dlsym(library, "__cxa_demangle") : NULL;
    const char *name = demangle ? demangle(symbol, NULL, NULL, NULL) : NULL;
    return name ? name : symbol;
#else
    return symbol;
#endif
}

/* Names a frame in the code that Linux lends to each process, which lies in no file and is no kernel. */
static void repro_name_vdso_frame(repro_frame *frame, const char *map)
{
    const char *line = strstr(map, " [vdso]\n");
    unsigned long long start, end;
    while (line && line > map && line[-1] != '\n')
        line--;
    if (line && sscanf(line, "%llx-%llx", &start, &end) == 2 && start <= frame->address && frame->address < end)
        frame->module = "[vdso]", frame->offset = frame->address - start;
}

static repro_frame repro_named_frame(const char *map, const char *executable, uint64_t address, int is_return_address)
{
    repro_frame frame = {.address = address};
    const char *path = repro_find_in_map(map, address, &frame.offset);
    if (!path)
        return repro_name_vdso_frame(&frame, map), frame;
    frame.module = repro_replaced(strrchr(path, '/') + 1, " (deleted)", "");
    frame.is_own = repro_same(path, executable);
    repro_read_symbols(&frame, path, frame.offset - (uint64_t)is_return_address);
    frame.function = repro_demangled(frame.function);
    return frame;
}

static char *repro_thread_file(repro_child child, long thread, const char *name)
{
    return repro_format("/proc/%ld/task/%ld/%s", (long)child, thread, name);
}

static int repro_is_runnable(repro_child child, long thread)
{
    const char *state = repro_read_field(repro_thread_file(child, thread, "status"), "State");
    return state && *state == 'R';
}

/* Asks a thread for its stack. Many drivers' threads block every signal, which only a tracer can undo. */
static void repro_ask_for_stack(repro_child child, long thread)
{
    enum { SEIZE = 0x4206, INTERRUPT = 0x4207, SET_SIGNAL_MASK = 0x420b };
    const char *blocked = repro_read_field(repro_thread_file(child, thread, "status"), "SigBlk");
    uint64_t bit = UINT64_C(1) << (REPRO_STACK_SIGNAL - 1), mask = blocked ? strtoull(blocked, NULL, 16) : 0;
    /* The first thread is left alone, since waiting for it here could take its exit status away. */
    if (mask & bit && thread != child && !syscall(SYS_ptrace, SEIZE, thread, 0L, 0L)) {
        mask &= ~bit;
        syscall(SYS_ptrace, INTERRUPT, thread, 0L, 0L);
        for (double start = repro_clock(); !waitpid((pid_t)thread, NULL, __WALL | WNOHANG) && repro_clock() < start + 0.5;)
            usleep(200);
        syscall(SYS_ptrace, SET_SIGNAL_MASK, thread, sizeof mask, &mask);
        syscall(SYS_ptrace, PTRACE_DETACH, thread, 0L, 0L);
    }
    syscall(SYS_tgkill, (long)child, thread, REPRO_STACK_SIGNAL);
}

static const repro_noted_stack *repro_noted_by(const repro_stack *stack, long thread)
{
    for (int at = 0; at < REPRO_MOST_THREADS; at++)
        if (stack->noted[at].thread == thread)
            return &stack->noted[at];
    return NULL;
}

/* Waits until each thread has noted its stack, or for two seconds. */
static void repro_await_stacks(repro_child child, const repro_stack *stack, const long *threads, int count)
{
    repro_process_end end;
    double deadline = repro_clock() + 2;
    for (int at = 0; at < count && repro_clock() < deadline;) {
        const repro_noted_stack *noted = repro_noted_by(stack, threads[at]);
        if ((noted && noted->is_complete) || access(repro_thread_file(child, threads[at], ""), F_OK))
            at++;
        else if (repro_has_ended(child, &end))
            return;
    }
}

static repro_stacks repro_take_stacks(repro_child child, repro_stack *stack)
{
    enum { SAMPLES = 8 };
    repro_stacks stacks = {0};
    long threads[REPRO_MOST_THREADS];
    int busy_samples[REPRO_MOST_THREADS] = {0};
    int count = repro_list_threads(repro_format("/proc/%ld/task", (long)child), threads);
    char *map = repro_read_file(repro_thread_file(child, child, "maps"), 1 << 24).bytes;
    char *executable = realpath(repro_thread_file(child, child, "exe"), NULL);
    for (int sample = 0; sample < SAMPLES && !stack->crashed_thread; sample++, repro_nap())
        for (int at = 0; at < count; at++)
            busy_samples[at] += repro_is_runnable(child, threads[at]);
    for (int at = 0; at < count; at++)
        if (!repro_noted_by(stack, threads[at]))
            repro_ask_for_stack(child, threads[at]);
    repro_await_stacks(child, stack, threads, count);
    for (int at = 0; at < count; at++) {
        const repro_noted_stack *noted = repro_noted_by(stack, threads[at]);
        const char *name = repro_read_field(repro_thread_file(child, threads[at], "comm"), "");
        int has_own_name = name && !repro_same(name, repro_read_field(repro_thread_file(child, child, "comm"), ""));
        repro_thread thread = {.name = at ? repro_format("%s %d", has_own_name ? name : "thread", at) : "main", .id = threads[at]};
        thread.state = threads[at] == stack->crashed_thread ? REPRO_THREAD_STATE_CRASHED
            : 2 * busy_samples[at] > SAMPLES ? REPRO_THREAD_STATE_RUNNING
            : at ? REPRO_THREAD_STATE_IDLE : REPRO_THREAD_STATE_WAITING;
        for (int depth = 0; noted && depth < REPRO_FRAMES && (!depth || noted->addresses[depth]); depth++) {
            const repro_frame *known = repro_known_frame(&stacks, noted->addresses[depth]);
            thread.frames[thread.frame_count++] =
                known ? *known : repro_named_frame(map, executable, noted->addresses[depth], depth > 0);
        }
        if (noted)
            repro_add_thread(&stacks, thread);
    }
    stacks.note = repro_missing_stacks_note(count - stacks.count, count,
            "they did not answer a signal, so they are stuck inside the operating system, or block it and cannot be traced");
    stack->is_waiting = 0;
    free(map);
    free(executable);
    return stacks;
}

#define REPRO_HAS_STACKS
#endif
