/* ---- What the recorder needs of Windows, beyond what an exported program does ---- */
#ifdef _WIN32

#include <commdlg.h>
#include <shlobj.h>

#define HOW_TO_BROWSE "To choose it from your files instead, just press Enter.\n"
#define LIST_SEPARATOR ";"
#define GUARD_FLAG "--internal-guard"
#define has_own_window() repro_double_clicked()
#define open_window_if_needed(self) (void)0
#define hide_cache_folders() (void)0
#define collect_orphans(leader) (void)0
#define nap_for(seconds) repro_pause(seconds)
#define exists(path) (GetFileAttributesW(repro_wide(path)) != INVALID_FILE_ATTRIBUTES)
#define is_file(path) (!(GetFileAttributesW(repro_wide(path)) & FILE_ATTRIBUTE_DIRECTORY))
#define replace_file(from, to) MoveFileExW(repro_wide(from), repro_wide(to), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)
#define is_absolute(path) (*(path) && ((path)[1] == ':' || strchr("/\\", *(path))))
#define id_of(child) ((word)GetProcessId((child).process))
#define process_with_id(id) ((repro_child){.process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, (DWORD)(id))})

static double seconds_since_1970(void)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return (double)((uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) / 1e7 - 11644473600.0;
}

/* An application's paths are in UTF-8, or else in the system's code page. */
static FILE *open_named_by_application(const char *path)
{
    FILE *file = repro_open(path, "rb");
    return file ? file : fopen(path, "rb");
}

static const char *state_folder(void)
{
    const char *folder = repro_getenv("LOCALAPPDATA");
    return folder ? folder : repro_temporary_root();
}

static void for_each_entry(const char *path, void (*visit)(const char *name))
{
    WIN32_FIND_DATAW entry;
    wchar_t *pattern = wcscat(repro_resize(repro_wide(path), sizeof *pattern * (strlen(path) + 3)), L"\\*");
    HANDLE search = FindFirstFileW(pattern, &entry);
    for (int found = search != INVALID_HANDLE_VALUE; found; found = FindNextFileW(search, &entry)) {
        char *name = repro_narrow(entry.cFileName);
        if (strcmp(name, ".") && strcmp(name, ".."))
            visit(name);
        free(name);
    }
    FindClose(search);
    free(pattern);
}

static HANDLE held_lock;

/* Locks a file until this process ends or unlocks it, and returns whether it could. */
static int take_lock(const char *path, int waits)
{
    held_lock = repro_handle(path, GENERIC_READ | GENERIC_WRITE, FALSE);
    return LockFileEx(held_lock, LOCKFILE_EXCLUSIVE_LOCK | (waits ? 0 : LOCKFILE_FAIL_IMMEDIATELY), 0, 1, 0, &(OVERLAPPED){0});
}

static void release_lock(void)
{
    CloseHandle(held_lock);
    held_lock = NULL;
}

/* Windows flushes only the pages that it knows to have changed, and learns of another process's late. So this one
 * writes to them too, without changing them. It starts early, as a call's record is completed when the call returns. */
static void flush_mapping(const char *path, char *start, size_t flushed, size_t size)
{
    enum { PAGE = 4096, OVERLAP = 1 << 20 };
    for (size_t at = flushed > OVERLAP ? (flushed - OVERLAP) / PAGE * PAGE : 0; at < size; at += PAGE) {
        LONG seen = *(volatile LONG *)(start + at);
        InterlockedCompareExchange((LONG *)(start + at), seen, seen);
    }
    FlushViewOfFile(start, size);
    HANDLE file = repro_handle(path, GENERIC_WRITE, FALSE);
    FlushFileBuffers(file);
    CloseHandle(file);
}

static const char *with_variables_expanded(const char *path)
{
    int fits = ExpandEnvironmentStringsW(repro_wide(path), repro_wide_room, REPRO_COUNT(repro_wide_room)) != 0;
    return fits ? repro_narrow(repro_wide_room) : path;
}

/* Returns the file that a command's first word would start, or NULL. */
static const char *find_program(const char *name)
{
    if (!SearchPathW(NULL, repro_wide(name), L".exe", REPRO_COUNT(repro_wide_room), repro_wide_room, NULL))
        return NULL;
    const char *path = repro_narrow(repro_wide_room);
    return is_file(path) ? path : NULL;
}

static const char *browse_for_program(void)
{
    OPENFILENAMEW dialog = {.lStructSize = sizeof dialog, .hwndOwner = GetConsoleWindow()};
    dialog.lpstrTitle = L"Which program goes wrong?";
    dialog.lpstrFilter = L"Programs\0*.exe;*.bat;*.cmd;*.lnk\0";
    dialog.lpstrFile = memset(repro_wide_room, 0, sizeof repro_wide_room);
    dialog.nMaxFile = REPRO_COUNT(repro_wide_room);
    dialog.Flags = OFN_FILEMUSTEXIST | OFN_NOCHANGEDIR | OFN_NODEREFERENCELINKS;
    return GetOpenFileNameW(&dialog) ? repro_narrow(repro_wide_room) : NULL;
}

/* Replaces a shortcut, such as an icon from the desktop, by its program, arguments and folder. */
static void follow_shortcut(application_command *command)
{
    IShellLinkW *link;
    IPersistFile *file;
    const char *suffix = strrchr(*command->words, '.');
    if (!suffix || _stricmp(suffix, ".lnk") || FAILED(CoInitialize(NULL))
            || CoCreateInstance(&CLSID_ShellLink, NULL, CLSCTX_INPROC_SERVER, &IID_IShellLinkW, (void **)&link)
            || link->lpVtbl->QueryInterface(link, &IID_IPersistFile, (void **)&file)
            || file->lpVtbl->Load(file, repro_wide(repro_absolute(*command->words)), STGM_READ)
            || link->lpVtbl->GetPath(link, repro_wide_room, REPRO_COUNT(repro_wide_room), NULL, 0))
        return;
    const char *program = repro_narrow(repro_wide_room);
    link->lpVtbl->GetArguments(link, repro_wide_room, REPRO_COUNT(repro_wide_room));
    int count;
    wchar_t **words = CommandLineToArgvW(repro_wide(repro_format("\"%s\" %s", program, repro_narrow(repro_wide_room))), &count);
    command->words = repro_zeroed(sizeof *command->words * (size_t)(count + 1));
    for (int at = 0; at < count; at++)
        command->words[at] = repro_narrow(words[at]);
    link->lpVtbl->GetWorkingDirectory(link, repro_wide_room, REPRO_COUNT(repro_wide_room));
    command->folder = *repro_wide_room ? with_variables_expanded(repro_narrow(repro_wide_room)) : repro_folder_of(program);
}

/* Puts the layer in the loader's place, since that ignores OPENCL_LAYERS in an elevated process. */
static void stand_in_for_loader(const char *program, const char *layer)
{
    HMODULE loader = repro_load_library(REPRO_LOADER); /* which loads no driver yet */
    if (!loader)
        return;
    repro_setenv("CLREPRO_LOADER", repro_file_holding(loader));
    /* Child processes inherit this folder, and search it after their own and before System32. Not so under Wine. */
    SetDllDirectoryW(repro_wide(repro_absolute(repro_folder_of(layer))));
    const char *beside = repro_format("%s\\%s", repro_folder_of(program), REPRO_LOADER);
    if (!repro_symbol(GetModuleHandleW(L"ntdll"), "wine_get_version") || exists(beside))
        return;
    write_through(in_work_folder(STAND_IN_NOTE), beside, strlen(beside));
    if (!CopyFileW(repro_wide(layer), repro_wide(beside), TRUE))
        repro_give_up("cannot put a file beside %s: Windows error %lu", program, GetLastError());
}

/* Returns a command line from which the C library gets the same words back. */
static wchar_t *command_line(const char *program, const char *const *arguments)
{
    repro_text line = {0};
    repro_add(&line, "\"%s\"", program);
    for (; *arguments; arguments++) {
        const char *quote = !**arguments || strpbrk(*arguments, " \t\"") ? "\"" : "";
        repro_add(&line, " %s", quote);
        for (const char *at = *arguments; *at; at++) {
            char next = at[strspn(at, "\\")];
            repro_add(&line, "%s%c", *at == '"' || (*at == '\\' && *quote && (next == '"' || !next)) ? "\\" : "", *at);
        }
        repro_add(&line, "%s", quote);
    }
    return repro_wide(line.bytes);
}

/* Starts a process that saves the recording if this one is killed, or its window is closed. */
static void start_guard(void)
{
    STARTUPINFOW start = {.cb = sizeof start};
    const char *id = repro_format("%lu", GetCurrentProcessId());
    wchar_t *command = command_line(repro_options.self, REPRO_LIST(GUARD_FLAG, repro_scratch, id, NULL));
    CreateProcessW(NULL, command, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, repro_wide(repro_temporary_root()), &start,
                   &(PROCESS_INFORMATION){0});
}

static void guard(const char *work_folder, const char *recorder_id)
{
    repro_scratch = work_folder;
    WaitForSingleObject(OpenProcess(SYNCHRONIZE, FALSE, strtoul(recorder_id, NULL, 10)), INFINITE);
    take_over_as_guard();
}

/* Starts the application out of Ctrl-C's reach, so that it cannot tidy its hang away. Returns why not, or NULL. */
static const char *start_application(const char *program, const char *const *command, repro_child *child)
{
    STARTUPINFOW start = {.cb = sizeof start};
    if (repro_start_in_job(command_line(program, command + 1), &start, child))
        return NULL;
    if (GetLastError() == ERROR_ELEVATION_REQUIRED)
        return "it asks for an administrator. Right-click the recorder and choose 'Run as administrator'";
    return GetLastError() == ERROR_BAD_EXE_FORMAT ? "it is no program" : repro_format("Windows error %lu", GetLastError());
}

/* Returns whether the process is running, and is the application or one that it started. */
static int is_running_for_us(repro_child leader, word id)
{
    BOOL is_member = FALSE;
    HANDLE process = OpenProcess(SYNCHRONIZE | PROCESS_QUERY_INFORMATION, FALSE, (DWORD)id);
    int is_running = process && WaitForSingleObject(process, 0) == WAIT_TIMEOUT;
    IsProcessInJob(process, leader.job, &is_member);
    CloseHandle(process);
    return is_running && (is_member || id == id_of(leader));
}

static int is_anything_running(repro_child leader)
{
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION counts = {0};
    QueryInformationJobObject(leader.job, JobObjectBasicAccountingInformation, &counts, sizeof counts, NULL);
    return counts.ActiveProcesses > 0;
}

static void end_application(repro_child leader)
{
    TerminateJobObject(leader.job, 1);
    for (double start = repro_clock(); is_anything_running(leader) && repro_clock() < start + 5;)
        nap_for(0.01);
    repro_end_child(leader);
}

#define signal_of(end) ((end).status > 255 ? (end).signal : NULL) /* abort() may give 3, but so may any program */

#endif
