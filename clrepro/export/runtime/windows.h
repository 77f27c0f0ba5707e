/* ---- The operating system: Windows. Text is UTF-8 up to the system call. ---- */
#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <conio.h>
#include <dbghelp.h>
#include <direct.h>
#include <fcntl.h>
#include <io.h>
#include <psapi.h>
#include <shellapi.h>
#ifdef _MSC_VER
#pragma comment(lib, "advapi32")
#pragma comment(lib, "shell32")
#endif

#define REPRO_LOADER "OpenCL.dll"
#define REPRO_HANG_UP_SIGNAL SIGBREAK /* which closing the console raises */
#define repro_load_library(name) LoadLibraryW(repro_wide(name))
#define repro_symbol(library, name) ((void *)GetProcAddress((HMODULE)(library), name))
#define repro_seek(file, offset) _fseeki64(file, (int64_t)(offset), SEEK_SET)
#define repro_make_folder(path) _wmkdir(repro_wide(path))
#define repro_enter(path) _wchdir(repro_wide(path))
#define repro_remove(path) _wremove(repro_wide(path))
#define repro_dup _dup
#define repro_dup2 _dup2
#define repro_exit_at_once(status) TerminateProcess(GetCurrentProcess(), status)
#define repro_sync(file) _commit(_fileno(file))
#define repro_pause(seconds) Sleep((DWORD)(1000 * (seconds)))
#define repro_process_id() GetCurrentProcessId()
#define repro_clock() ((double)GetTickCount64() / 1000)

typedef struct {
    HANDLE process, thread, job;
} repro_child;

static wchar_t *repro_wide(const char *text)
{
    int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
    wchar_t *wide = repro_zeroed(sizeof *wide * (size_t)(count + 1));
    MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

static char *repro_narrow(const wchar_t *wide)
{
    int count = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = repro_zeroed((size_t)count + 1);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, count, NULL, NULL);
    return text;
}

static wchar_t repro_wide_room[32768];

static FILE *repro_open(const char *path, const char *mode)
{
    return _wfopen(repro_wide(path), repro_wide(mode));
}

static char *repro_getenv(const char *name)
{
    DWORD count = GetEnvironmentVariableW(repro_wide(name), repro_wide_room, REPRO_COUNT(repro_wide_room));
    return count ? repro_narrow(repro_wide_room) : NULL;
}

static void repro_setenv(const char *name, const char *value_or_null)
{
    _wputenv_s(repro_wide(name), repro_wide(value_or_null ? value_or_null : "")); /* the C library's own copy */
    SetEnvironmentVariableW(repro_wide(name), value_or_null ? repro_wide(value_or_null) : NULL);
}

static char *repro_absolute(const char *path)
{
    GetFullPathNameW(repro_wide(path), REPRO_COUNT(repro_wide_room), repro_wide_room, NULL);
    return repro_narrow(repro_wide_room);
}

static const char *repro_temporary_root(void)
{
    repro_wide_room[GetTempPathW(REPRO_COUNT(repro_wide_room), repro_wide_room) - 1] = 0;
    GetLongPathNameW(repro_wide_room, repro_wide_room, REPRO_COUNT(repro_wide_room)); /* no JOHNSM~1 */
    return repro_narrow(repro_wide_room);
}

static const char *repro_host_name(void)
{
    DWORD room = REPRO_COUNT(repro_wide_room);
    return GetComputerNameExW(ComputerNameDnsHostname, repro_wide_room, &room) ? repro_narrow(repro_wide_room) : "";
}

static const char *repro_user_name(void)
{
    const char *name = repro_getenv("USERNAME");
    return name ? name : "";
}

static const char *repro_home_folder(void)
{
    const char *folder = repro_getenv("USERPROFILE");
    return folder ? folder : "";
}

/* Returns 0 for a file that is missing. */
static uint64_t repro_file_size(const char *path)
{
    WIN32_FILE_ATTRIBUTE_DATA info;
    if (!GetFileAttributesExW(repro_wide(path), GetFileExInfoStandard, &info))
        return 0;
    return (uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow;
}

static const char *repro_file_holding(const void *address)
{
    HMODULE module = NULL;
    DWORD how = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    if (!GetModuleHandleExW(how, address, &module))
        return NULL;
    GetModuleFileNameW(module, repro_wide_room, REPRO_COUNT(repro_wide_room));
    return repro_narrow(repro_wide_room);
}

/* Prints text. A console takes UTF-16, whatever its code page. */
static void repro_print(FILE *stream, const char *text)
{
    HANDLE console = (HANDLE)_get_osfhandle(_fileno(stream));
    wchar_t *wide = repro_wide(text);
    DWORD unused;
    if (!GetConsoleMode(console, &unused) || !WriteConsoleW(console, wide, (DWORD)wcslen(wide), &unused, NULL))
        fputs(text, stream);
    free(wide);
}

/* Returns the path of this executable. */
static const char *repro_start_up(int *argc, char ***argv)
{
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), argc);
    *argv = repro_zeroed(sizeof **argv * (size_t)(*argc + 1));
    for (int at = 0; at < *argc; at++)
        (*argv)[at] = repro_narrow(wide[at]);
    return repro_file_holding(repro_wide_room);
}

static int repro_can_ask(void)
{
    DWORD mode;
    return GetConsoleMode(GetStdHandle(STD_INPUT_HANDLE), &mode)
        && GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode);
}

/* Returns a line that is typed at a console, which gives UTF-16 whatever its code page; or NULL if there is none. */
static char *repro_read_console_line(void)
{
    HANDLE console = GetStdHandle(STD_INPUT_HANDLE);
    DWORD mode, count;
    if (!GetConsoleMode(console, &mode) || !ReadConsoleW(console, repro_wide_room, REPRO_COUNT(repro_wide_room) - 1, &count, NULL) || !count)
        return NULL;
    repro_wide_room[count] = 0;
    return repro_narrow(repro_wide_room);
}

/* Returns whether somebody began to type within the time. */
static int repro_wait_for_typing(int seconds)
{
    for (double start = repro_clock(); repro_clock() < start + seconds; Sleep(50))
        if (_kbhit())
            return 1;
    return 0;
}

/* Returns whether the console is this program's alone, and so closes with it. */
static int repro_double_clicked(void)
{
    DWORD processes[2];
    return repro_can_ask() && GetConsoleProcessList(processes, 2) == 1;
}

static void repro_remove_tree(const char *path)
{
    WIN32_FIND_DATAW entry;
    if (DeleteFileW(repro_wide(path)) || RemoveDirectoryW(repro_wide(path))) /* a link goes unfollowed */
        return;
    HANDLE search = FindFirstFileW(repro_wide(repro_format("%s\\*", path)), &entry);
    for (int found = search != INVALID_HANDLE_VALUE; found; found = FindNextFileW(search, &entry))
        if (wcscmp(entry.cFileName, L".") && wcscmp(entry.cFileName, L".."))
            repro_remove_tree(repro_format("%s\\%s", path, repro_narrow(entry.cFileName)));
    FindClose(search);
    RemoveDirectoryW(repro_wide(path));
}

static HANDLE repro_handle(const char *path, DWORD access, BOOL inherited)
{
    SECURITY_ATTRIBUTES security = {sizeof security, NULL, inherited};
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    return CreateFileW(repro_wide(path), access, sharing, &security, OPEN_EXISTING, 0, NULL);
}

static void *repro_map_file(const char *path, size_t size)
{
    HANDLE file = repro_handle(path, GENERIC_READ | GENERIC_WRITE, FALSE);
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, 0, NULL);
    void *mapped = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size);
    CloseHandle(mapping);
    CloseHandle(file);
    return mapped;
}

#define repro_unmap_file(mapped, size) UnmapViewOfFile(mapped)

static void repro_cut_file(const char *path, size_t limit)
{
    LARGE_INTEGER size;
    HANDLE file = repro_handle(path, GENERIC_READ | GENERIC_WRITE, FALSE);
    if (GetFileSizeEx(file, &size) && (uint64_t)size.QuadPart > limit) {
        size.QuadPart = (LONGLONG)limit;
        SetFilePointerEx(file, size, NULL, FILE_BEGIN);
        SetEndOfFile(file);
    }
    CloseHandle(file);
}

/* Points descriptor 1 or 2 at the end of a file. In a console program the standard handle follows. */
static void repro_redirect(int descriptor, const char *path)
{
    int file = _wopen(repro_wide(path), _O_WRONLY | _O_APPEND | _O_BINARY);
    if (file < 0 || _dup2(file, descriptor) < 0)
        repro_give_up("cannot write %s: %s", path, strerror(errno));
    _close(file);
}

/* Starts a process that dies with this one, together with all that it starts. Returns whether it could. */
static int repro_start_in_job(wchar_t *command, STARTUPINFOW *start, repro_child *child)
{
    PROCESS_INFORMATION started = {0};
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    DWORD how = CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP; /* Ctrl+C is for this process */
    if (!CreateProcessW(NULL, command, NULL, NULL, TRUE, how, NULL, NULL, start, &started))
        return 0;
    *child = (repro_child){started.hProcess, started.hThread, CreateJobObjectW(NULL, NULL)};
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    SetInformationJobObject(child->job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(child->job, child->process);
    ResumeThread(child->thread);
    return 1;
}

static repro_child repro_start_child(const char *self, const char *scratch, const char *out, const char *err)
{
    STARTUPINFOW start = {0};
    repro_child child = {0};
    wchar_t *command = repro_wide(repro_format("\"%s\" %s \"%s\"", self, REPRO_WORKER_FLAG, scratch));
    start.cb = sizeof start;
    start.dwFlags = STARTF_USESTDHANDLES;
    start.hStdInput = repro_handle("NUL", GENERIC_READ, TRUE);
    start.hStdOutput = repro_handle(out, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES | SYNCHRONIZE, TRUE);
    start.hStdError = repro_handle(err, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES | SYNCHRONIZE, TRUE);
    if (!repro_start_in_job(command, &start, &child))
        repro_give_up("cannot start a process: Windows error %lu", GetLastError());
    CloseHandle(start.hStdInput);
    CloseHandle(start.hStdOutput);
    CloseHandle(start.hStdError);
    return child;
}

/* Returns the signal that a spec written on any system would name for an exit status, or NULL. */
static const char *repro_signal_name(DWORD status)
{
#define REPRO_EXCEPTION_CASE(code, signal) case code: return signal;
    switch (status) {
        REPRO_WINDOWS_EXCEPTIONS(REPRO_EXCEPTION_CASE)
    }
    return NULL;
}

/* Waits a moment, and returns whether the child has ended. */
static int repro_has_ended(repro_child child, repro_process_end *end)
{
    DWORD status;
    if (WaitForSingleObject(child.process, 10) != WAIT_OBJECT_0 || !GetExitCodeProcess(child.process, &status))
        return 0;
    end->signal = repro_signal_name(status);
    end->status = status;
    return 1;
}

/* Returns whether a debugger or Resource Monitor has suspended the child. Windows 7 cannot tell. */
static int repro_is_stopped(repro_child child)
{
    enum { THREAD_SUSPEND_COUNT = 35 };
    LONG (WINAPI *query)(HANDLE, int, void *, ULONG, ULONG *) =
        repro_symbol(GetModuleHandleW(L"ntdll"), "NtQueryInformationThread");
    ULONG count = 0;
    return query && !query(child.thread, THREAD_SUSPEND_COUNT, &count, sizeof count, NULL) && count;
}

/* Ends the child and what it started, and returns whether it went. One inside a wedged kernel driver does not. */
static int repro_end_child(repro_child child)
{
    TerminateJobObject(child.job, 1);
    TerminateProcess(child.process, 1);
    int has_gone = WaitForSingleObject(child.process, 5000) == WAIT_OBJECT_0;
    CloseHandle(child.job);
    CloseHandle(child.thread);
    CloseHandle(child.process);
    return has_gone;
}

static char *repro_read_registry(const char *key, const char *name)
{
    DWORD size = sizeof repro_wide_room;
    if (RegGetValueW(HKEY_LOCAL_MACHINE, repro_wide(key), repro_wide(name), RRF_RT_REG_SZ, NULL, repro_wide_room, &size))
        return NULL;
    return repro_trim(repro_narrow(repro_wide_room));
}

/* Returns one of the values that say when Windows resets a busy GPU. */
static double repro_tdr_setting(const char *name)
{
    static const DWORD defaults[] = REPRO_TDR_DEFAULTS;
    DWORD value = 0, size = sizeof value, at = 0;
    while (strcmp(REPRO_TDR_NAMES[at], name))
        at++;
    return RegGetValueW(HKEY_LOCAL_MACHINE, repro_wide(REPRO_TDR_KEY), repro_wide(name), RRF_RT_REG_DWORD, NULL, &value, &size)
        ? defaults[at] : value;
}

/* Returns the registry keys of the video controllers that are present. The registry has removed ones too. */
static const char **repro_controller_keys(void)
{
    enum { PRESENT_ONLY = 2, DRIVER_KEY_PROPERTY = 9, MOST_CONTROLLERS = 256 };
    const char **keys = repro_zeroed((MOST_CONTROLLERS + 1) * sizeof *keys), **next = keys;
    static const GUID displays = {0x4d36e968, 0xe325, 0x11ce, {0xbf, 0xc1, 0x08, 0x00, 0x2b, 0xe1, 0x03, 0x18}};
    struct { DWORD size; GUID kind; DWORD instance; ULONG_PTR reserved; } controller = {.size = sizeof controller};
    HMODULE setup = LoadLibraryExW(L"setupapi.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    HANDLE (WINAPI *list)(const GUID *, void *, void *, DWORD) = repro_symbol(setup, "SetupDiGetClassDevsW");
    BOOL (WINAPI *take)(HANDLE, DWORD, void *) = repro_symbol(setup, "SetupDiEnumDeviceInfo");
    BOOL (WINAPI *ask)(HANDLE, void *, DWORD, DWORD *, void *, DWORD, DWORD *) =
        repro_symbol(setup, "SetupDiGetDeviceRegistryPropertyW");
    HANDLE present = list ? list(&displays, NULL, NULL, PRESENT_ONLY) : NULL;
    wchar_t key[256] = {0};
    for (DWORD number = 0; present && number < MOST_CONTROLLERS && take(present, number, &controller); number++) {
        if (!ask(present, &controller, DRIVER_KEY_PROPERTY, NULL, key, sizeof key - sizeof *key, NULL))
            continue;
        const char *adapter = repro_format("SYSTEM\\CurrentControlSet\\Control\\Class\\%s", repro_narrow(key));
        if (repro_read_registry(adapter, "DriverDesc"))
            *next++ = adapter;
    }
    return keys;
}

/* Returns the release name of AMD's driver for a board. It is NULL if there is none, or the controllers disagree. */
static const char *repro_amd_release(const char *board, const char *library)
{
    const char **keys = repro_controller_keys(), *found = NULL;
    (void)library;
    for (int needs_board = 1; needs_board >= 0 && !found; needs_board--)
        for (const char **key = keys; *key; key++) {
            const char *version = repro_read_registry(*key, "RadeonSoftwareVersion");
            const char *edition = repro_read_registry(*key, "RadeonSoftwareEdition");
            if (!version || !*version || (needs_board && !repro_same(repro_read_registry(*key, "DriverDesc"), board)))
                continue;
            const char *name = repro_format("%s %s", edition && *edition ? edition : REPRO_UNNAMED_EDITION, version);
            if (found && !repro_same(found, name))
                return NULL;
            found = name;
        }
    return found;
}

static void repro_json_controllers(repro_text *json)
{
    for (const char **key = repro_controller_keys(); *key; key++) {
        const char *adapter = *key;
        repro_json(json, NULL, "{");
        repro_json_string(json, "name", repro_read_registry(adapter, "DriverDesc"));
        repro_json_string(json, "driver", repro_read_registry(adapter, "ProviderName"));
        repro_json_string(json, "driver_version", repro_read_registry(adapter, "DriverVersion"));
        repro_json_string(json, "driver_date", repro_read_registry(adapter, "DriverDate"));
        repro_json_string(json, "driver_release", repro_read_registry(adapter, "RadeonSoftwareVersion"));
        repro_json_string(json, "driver_edition", repro_read_registry(adapter, "RadeonSoftwareEdition"));
        repro_add(json, "}");
    }
}

static void repro_json_host(repro_text *json)
{
    const char *current = "SOFTWARE\\Microsoft\\Windows NT\\CurrentVersion";
    const char *processor = "HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0";
    char *name = repro_read_registry(current, "ProductName"), *build = repro_read_registry(current, "CurrentBuildNumber");
    SYSTEM_INFO system;
    GetNativeSystemInfo(&system);
    if (name && build && atoi(build) >= 22000 && !strncmp(name, "Windows 10", 10))
        name[9] = '1'; /* the registry goes on saying 10 */
    repro_json(json, "os", "{\"system\": \"Windows\"");
    repro_json_string(json, "name", name);
    repro_json_string(json, "kernel", build);
    repro_json_string(json, "architecture", repro_getenv("PROCESSOR_ARCHITECTURE"));
    repro_json(json, "tdr", "{");
    for (const char *const *setting = REPRO_TDR_NAMES; *setting; setting++)
        repro_json(json, *setting, "%.0f", repro_tdr_setting(*setting));
    repro_add(json, "}}, \"cpu\": {\"threads\": %lu", system.dwNumberOfProcessors);
    repro_json_string(json, "name", repro_read_registry(processor, "ProcessorNameString"));
    repro_add(json, "}, \"gpus\": [");
    repro_json_controllers(json);
    repro_add(json, "]");
}

#endif
