/* ---- Stacks on Windows. The parent suspends the threads, and unwinds them with dbghelp. ---- */
#if defined(_WIN32) && (defined(_M_X64) || defined(__x86_64__))

#include <tlhelp32.h>

typedef struct {
    CONTEXT context; /* of the fault */
    volatile DWORD faulted_thread;
    volatile LONG is_claimed, is_waiting, first_chances;
} repro_stack;

#define repro_has_faulted(stack) ((stack)->is_waiting)

static repro_stack *repro_own_stack;

/* Holds this thread until the parent has taken the stacks. Threads that fault meanwhile are held as long. */
static void repro_offer_stacks(const CONTEXT *context)
{
    repro_stack *stack = repro_own_stack;
    int is_first = !InterlockedExchange(&stack->is_claimed, 1);
    if (is_first) {
        stack->context = *context;
        stack->faulted_thread = GetCurrentThreadId();
        InterlockedExchange(&stack->is_waiting, 1);
    }
    for (int naps = 0; naps < 3000 && (is_first ? stack->is_waiting : stack->is_claimed); naps++)
        Sleep(5);
    if (is_first)
        InterlockedExchange(&stack->is_claimed, 0);
}

/* Meets a fault before any other handler. One in a compiled kernel, which has no unwind tables, reaches no other.
 * A driver may cause and handle many faults by design, so only the first few are looked at. */
static LONG WINAPI repro_on_first_chance(EXCEPTION_POINTERS *exception)
{
    enum { MOST_FIRST_CHANCES = 4 };
    DWORD code = exception->ExceptionRecord->ExceptionCode;
    int is_fault = repro_signal_name(code) && code != 0xE06D7363; /* which is a C++ exception */
    if (is_fault && (repro_own_stack->is_claimed || InterlockedIncrement(&repro_own_stack->first_chances) <= MOST_FIRST_CHANCES))
        repro_offer_stacks(exception->ContextRecord);
    return EXCEPTION_CONTINUE_SEARCH;
}

static LONG WINAPI repro_on_unhandled(EXCEPTION_POINTERS *exception)
{
    repro_offer_stacks(exception->ContextRecord);
    return TerminateProcess(GetCurrentProcess(), exception->ExceptionRecord->ExceptionCode);
}

static void repro_on_abort(int number)
{
    CONTEXT context;
    (void)number;
    RtlCaptureContext(&context);
    repro_offer_stacks(&context);
}

static void repro_prepare_stacks(repro_stack *stack)
{
    repro_own_stack = stack;
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX); /* a dialog would turn a crash into a hang */
    AddVectoredExceptionHandler(0, repro_on_first_chance);
    SetUnhandledExceptionFilter(repro_on_unhandled);
    signal(SIGABRT, repro_on_abort);
}

/* One taking of stacks. */
typedef struct {
    HANDLE process;
    HMODULE dbghelp;
    repro_stack fault;
    repro_stacks stacks;
} repro_walk;

#define repro_read_child(walk, address, value) \
    ReadProcessMemory((walk)->process, (void *)(uintptr_t)(address), &(value), sizeof(value), NULL)

/* Returns the identity by which a symbol server finds a module's PDB, or NULL. Sets whether it is an executable. */
static const char *repro_pdb_identity(const repro_walk *walk, uint64_t base, int *is_executable)
{
    IMAGE_DOS_HEADER start;
    IMAGE_NT_HEADERS64 headers;
    IMAGE_DEBUG_DIRECTORY entry;
    struct { char signature[4]; GUID guid; DWORD age; } pdb;
    if (!repro_read_child(walk, base, start) || !repro_read_child(walk, base + (DWORD)start.e_lfanew, headers))
        return NULL;
    *is_executable = !(headers.FileHeader.Characteristics & IMAGE_FILE_DLL);
    IMAGE_DATA_DIRECTORY entries = headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_DEBUG];
    for (size_t at = 0; at < entries.Size && at < 4096; at += sizeof entry)
        if (repro_read_child(walk, base + entries.VirtualAddress + at, entry) && entry.Type == IMAGE_DEBUG_TYPE_CODEVIEW
                && repro_read_child(walk, base + entry.AddressOfRawData, pdb) && !memcmp(pdb.signature, "RSDS", 4)) {
            char path[MAX_PATH + 1] = {0};
            size_t length = entry.SizeOfData - sizeof pdb < MAX_PATH ? entry.SizeOfData - sizeof pdb : MAX_PATH;
            ReadProcessMemory(walk->process, (char *)(uintptr_t)base + entry.AddressOfRawData + sizeof pdb, path, length, NULL);
            repro_text identity = {0};
            const char *name = strrchr(repro_replaced(repro_format("/%s", path), "\\", "/"), '/') + 1;
            repro_add(&identity, "%s/%08lX%04X%04X", name, pdb.guid.Data1, pdb.guid.Data2, pdb.guid.Data3);
            for (int byte = 0; byte < 8; byte++)
                repro_add(&identity, "%02X", pdb.guid.Data4[byte]);
            return repro_format("%s%lX", identity.bytes, pdb.age);
        }
    return NULL;
}

/* Returns the function that holds an address. dbghelp offers the nearest export, however far away that is,
 * so the name counts only if the unwind tables say that the function starts there. */
static const char *repro_function_at(const repro_walk *walk, uint64_t base, uint64_t address)
{
    enum { NAME_ROOM = 1000, LEAF_BYTES = 32 };
    BOOL (WINAPI *find)(HANDLE, DWORD64, DWORD64 *, SYMBOL_INFO *) = repro_symbol(walk->dbghelp, "SymFromAddr");
    RUNTIME_FUNCTION *(WINAPI *table)(HANDLE, DWORD64) = repro_symbol(walk->dbghelp, "SymFunctionTableAccess64");
    struct { SYMBOL_INFO symbol; char name[NAME_ROOM]; } found = {{.SizeOfStruct = sizeof(SYMBOL_INFO), .MaxNameLen = NAME_ROOM}, {0}};
    DWORD64 distance = 0;
    if (!find(walk->process, address, &distance, &found.symbol))
        return NULL;
    const RUNTIME_FUNCTION *function = table(walk->process, address);
    int is_inside = function ? base + function->BeginAddress == found.symbol.Address : distance < LEAF_BYTES;
    return is_inside ? repro_format("%s", found.symbol.Name) : NULL;
}

/* Names a frame, and returns whether its address is one of code. */
static int repro_name_frame(const repro_walk *walk, repro_frame *frame, int is_return_address)
{
    enum { ANY_EXECUTE = 0xF0 };
    MEMORY_BASIC_INFORMATION region = {0};
    wchar_t name[MAX_PATH];
    VirtualQueryEx(walk->process, (void *)(uintptr_t)frame->address, &region, sizeof region);
    int is_code = (region.Protect & ANY_EXECUTE) != 0;
    if (is_code && region.Type == MEM_IMAGE && K32GetModuleBaseNameW(walk->process, region.AllocationBase, name, MAX_PATH)) {
        uint64_t base = (uintptr_t)region.AllocationBase;
        frame->module = repro_narrow(name);
        frame->offset = frame->address - base;
        frame->identity = repro_pdb_identity(walk, base, &frame->is_own);
        frame->function = repro_function_at(walk, base, frame->address - (uint64_t)is_return_address);
    }
    return is_code;
}

static void repro_unwind(const repro_walk *walk, HANDLE handle, CONTEXT *context, repro_thread *thread)
{
    enum { MOST_STEPS = 1024 };
    BOOL (WINAPI *step)(DWORD, HANDLE, HANDLE, STACKFRAME64 *, void *, void *, void *, void *, void *) =
        repro_symbol(walk->dbghelp, "StackWalk64");
    void *tables = repro_symbol(walk->dbghelp, "SymFunctionTableAccess64");
    void *bases = repro_symbol(walk->dbghelp, "SymGetModuleBase64");
    STACKFRAME64 place = {0};
    place.AddrPC.Offset = context->Rip;
    place.AddrStack.Offset = context->Rsp;
    place.AddrFrame.Offset = context->Rbp;
    place.AddrPC.Mode = place.AddrStack.Mode = place.AddrFrame.Mode = AddrModeFlat;
    repro_frame *first = &thread->frames[thread->frame_count++];
    first->address = context->Rip;
    repro_name_frame(walk, first, 0);
    for (int steps = 0; steps < MOST_STEPS && thread->frame_count < REPRO_FRAMES; steps++) {
        if (!step(IMAGE_FILE_MACHINE_AMD64, walk->process, handle, &place, context, NULL, tables, bases, NULL))
            break;
        const repro_frame *known = repro_known_frame(&walk->stacks, place.AddrPC.Offset);
        repro_frame frame = {.address = place.AddrPC.Offset};
        /* Past code without unwind tables, as a compiled kernel is, any word of the stack is offered. */
        if (steps && (known || repro_name_frame(walk, &frame, 1)))
            thread->frames[thread->frame_count++] = known ? *known : frame;
    }
}

/* Returns the processor time that a thread has had, in seconds. */
static double repro_thread_seconds(HANDLE thread)
{
    FILETIME unused, kernel = {0}, user = {0};
    GetThreadTimes(thread, &unused, &unused, &kernel, &user);
    return (((double)kernel.dwHighDateTime + user.dwHighDateTime) * 4294967296.0 + kernel.dwLowDateTime + user.dwLowDateTime) / 1e7;
}

/* Opens a process's threads, oldest first, and returns their number. */
static int repro_open_threads(HANDLE process, HANDLE *threads)
{
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    int count = 0;
    for (int found = Thread32First(snapshot, &entry); found && count < REPRO_MOST_THREADS; found = Thread32Next(snapshot, &entry))
        if (entry.th32OwnerProcessID == GetProcessId(process))
            count += (threads[count] = OpenThread(THREAD_ALL_ACCESS, FALSE, entry.th32ThreadID)) != NULL;
    CloseHandle(snapshot);
    return count;
}

static DWORD WINAPI repro_walk_threads(void *argument)
{
    repro_walk *walk = argument;
    BOOL (WINAPI *begin)(HANDLE, PCSTR, BOOL) = repro_symbol(walk->dbghelp, "SymInitialize");
    BOOL (WINAPI *end)(HANDLE) = repro_symbol(walk->dbghelp, "SymCleanup");
    DWORD (WINAPI *set_options)(DWORD) = repro_symbol(walk->dbghelp, "SymSetOptions");
    const double sample_seconds = 0.25;
    HANDLE handles[REPRO_MOST_THREADS];
    double busy_seconds[REPRO_MOST_THREADS];
    int count = repro_open_threads(walk->process, handles);
    for (int at = 0; at < count; at++)
        busy_seconds[at] = -repro_thread_seconds(handles[at]);
    if (!walk->fault.is_waiting)
        repro_pause(sample_seconds);
    for (int at = 0; at < count; at++) {
        SuspendThread(handles[at]);
        busy_seconds[at] += repro_thread_seconds(handles[at]);
    }
    set_options(SYMOPT_DEFERRED_LOADS | SYMOPT_FAIL_CRITICAL_ERRORS | SYMOPT_IGNORE_NT_SYMPATH | SYMOPT_NO_PROMPTS);
    begin(walk->process, "", TRUE); /* with no search path, it asks no symbol server */
    for (int at = 0; at < count; at++) {
        int has_crashed = walk->fault.is_waiting && GetThreadId(handles[at]) == walk->fault.faulted_thread;
        repro_thread thread = {.name = at ? repro_format("thread %d", at) : "main", .id = (long)GetThreadId(handles[at])};
        CONTEXT context = {.ContextFlags = CONTEXT_FULL};
        thread.state = has_crashed ? REPRO_THREAD_STATE_CRASHED
            : busy_seconds[at] > sample_seconds / 20 ? REPRO_THREAD_STATE_RUNNING
            : at ? REPRO_THREAD_STATE_IDLE : REPRO_THREAD_STATE_WAITING;
        if (has_crashed || GetThreadContext(handles[at], &context))
            repro_unwind(walk, handles[at], has_crashed ? &walk->fault.context : &context, &thread);
        if (thread.frame_count)
            repro_add_thread(&walk->stacks, thread);
    }
    end(walk->process);
    for (int at = 0; at < count; at++) {
        ResumeThread(handles[at]);
        CloseHandle(handles[at]);
    }
    walk->stacks.note = repro_missing_stacks_note(count - walk->stacks.count, count, "Windows did not give their registers");
    return 0;
}

/* Works on a thread that can be given up: asking for the registers of a wedged thread may itself never return. */
static repro_stacks repro_take_stacks(repro_child child, repro_stack *stack)
{
    static HANDLE walker; /* dbghelp serves one thread at a time */
    repro_stacks stacks = {.note = "There are no stacks: Windows did not give the threads' registers in time."};
    repro_walk *walk = repro_zeroed(sizeof *walk);
    walk->process = child.process;
    walk->fault = *stack;
    walk->dbghelp = LoadLibraryExW(L"dbghelp.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!walk->dbghelp) {
        stacks.note = "There are no stacks: this Windows lacks dbghelp.dll.";
    } else if (!walker || WaitForSingleObject(walker, 0) == WAIT_OBJECT_0) {
        if (walker)
            CloseHandle(walker);
        walker = CreateThread(NULL, 0, repro_walk_threads, walk, 0, NULL);
        if (WaitForSingleObject(walker, 15000) == WAIT_OBJECT_0)
            stacks = walk->stacks;
    }
    stack->is_waiting = 0;
    return stacks;
}

#define REPRO_HAS_STACKS
#endif

#ifndef REPRO_HAS_STACKS
typedef struct {
    int unused;
} repro_stack;
#ifdef _WIN32
#define repro_prepare_stacks(stack) SetErrorMode(SEM_NOGPFAULTERRORBOX)
#else
#define repro_prepare_stacks(stack) (void)0
#endif
#define repro_has_faulted(stack) 0
#define repro_take_stacks(child, stack) \
    ((void)repro_known_frame, (void)repro_add_thread, (void)repro_missing_stacks_note, \
     (repro_stacks){.note = "There are no stacks: this program cannot take them on this kind of machine."})
#endif
