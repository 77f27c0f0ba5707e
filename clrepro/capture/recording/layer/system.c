/* All that differs between Linux and Windows. */
#define _GNU_SOURCE
#include "layer.h"
#include <stdio.h>
#include <stdlib.h>

#define COMPANION_ENTRY "clrepro_watch_process" /* of the library through which the recorder gets stacks */

enum { PAGE = 4096, PATH_ROOM = 4200 };

static int is_mapped(word start, size_t size);

/* Held for moments only, and never across a call to the driver. */
void lock(atomic_flag *flag) {
    while (atomic_flag_test_and_set_explicit(flag, memory_order_acquire)) give_way();
}

/* An invalid call that the driver would refuse must not crash here. */
int is_readable(const void *start, size_t size) {
    word first = WORD(start);
    if (first < PAGE || first + size < first) return 0;
    return first % PAGE + size <= PAGE || is_mapped(first, size);
}

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

void give_way(void) { SwitchToThread(); }
word process_id(void) { return GetCurrentProcessId(); }
void on_fork(void (*in_child)(void)) { (void)in_child; }

word now_ms(void) {
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return ((word)now.dwHighDateTime << 32 | now.dwLowDateTime) / 10000 - 11644473600000;
}

static int is_mapped(word start, size_t size) {
    MEMORY_BASIC_INFORMATION pages;
    for (word at = start; at < start + size; at = WORD(pages.BaseAddress) + pages.RegionSize)
        if (!VirtualQuery(AT(at), &pages, sizeof pages) || pages.State != MEM_COMMIT ||
            pages.Protect & PAGE_NOACCESS)
            return 0;
    return 1;
}

void *map_journal(word offset, word size) {
    static HANDLE file;
    wchar_t path[PATH_ROOM];
    DWORD length = GetEnvironmentVariableW(L"CLREPRO_JOURNALS", path, PATH_ROOM - 64);
    if (length == 0 || length >= PATH_ROOM - 64) return NULL;
    wcscpy(path + length, L"\\" FULL_NOTE);
    if (GetFileAttributesW(path) != INVALID_FILE_ATTRIBUTES) return NULL;
    if (offset == 0) {
        _snwprintf(path + length, 64, L"\\%lu-%llu.journal", GetCurrentProcessId(), now_ms());
        file = CreateFileW(path, GENERIC_READ | GENERIC_WRITE,
                           FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL, CREATE_NEW, 0, NULL);
    }
    if (file == INVALID_HANDLE_VALUE) return NULL;
    word end = offset + size;
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READWRITE, end >> 32, (DWORD)end, NULL);
    if (!mapping) return NULL;
    void *view = MapViewOfFile(mapping, FILE_MAP_WRITE, offset >> 32, (DWORD)offset, size);
    CloseHandle(mapping);
    return view;
}

void start_companion(void) {
    wchar_t path[PATH_ROOM] = {0};
    HMODULE library = GetEnvironmentVariableW(L"CLREPRO_COMPANION", path, PATH_ROOM) ? LoadLibraryW(path) : NULL;
    void *start = library ? (void *)GetProcAddress(library, COMPANION_ENTRY) : NULL;
    if (start) ((void (*)(void))start)();
}

static const char *as_utf8(const wchar_t *text, char *room, size_t size) {
    return WideCharToMultiByte(CP_UTF8, 0, text, -1, room, (int)size, NULL, NULL) ? room : NULL;
}

const char *working_directory(char *room, size_t size) {
    wchar_t path[PATH_ROOM] = {0};
    GetCurrentDirectoryW(PATH_ROOM, path);
    return as_utf8(path, room, size);
}

const char *library_holding(void *address, char *room, size_t size) {
    wchar_t path[PATH_ROOM] = {0};
    MEMORY_BASIC_INFORMATION pages;
    if (VirtualQuery(address, &pages, sizeof pages)) GetModuleFileNameW(pages.AllocationBase, path, PATH_ROOM);
    return as_utf8(path, room, size);
}

/* The stand-in may be another copy of this library, so the mark is one that the whole process sees. */
static HANDLE stand_in_mark(int creates) {
    wchar_t name[64];
    _snwprintf(name, 64, L"clrepro-stand-in-%lu", GetCurrentProcessId());
    return creates ? CreateEventW(NULL, TRUE, FALSE, name) : OpenEventW(SYNCHRONIZE, FALSE, name);
}

int is_behind_stand_in(void) { return stand_in_mark(0) != NULL; }

void *loader_function(const char *name) {
    static HANDLE mark;
    wchar_t path[PATH_ROOM] = {0};
    if (!mark) mark = stand_in_mark(1);
    /* A copy that a killed capture left beside a program must still let that program run. */
    if (!GetEnvironmentVariableW(L"CLREPRO_LOADER", path, PATH_ROOM))
        wcscpy(path + GetSystemDirectoryW(path, MAX_PATH), L"\\OpenCL.dll");
    HMODULE loader = LoadLibraryExW(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    return loader ? (void *)GetProcAddress(loader, name) : NULL;
}

#else
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

void give_way(void) { sched_yield(); }
word process_id(void) { return getpid(); }
void on_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
const char *working_directory(char *room, size_t size) { return getcwd(room, size); }

word now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return (word)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* This form of msync does nothing but refuse a range with a hole in it. */
static int is_mapped(word start, size_t size) {
    word skew = start % (word)sysconf(_SC_PAGESIZE);
    return msync(AT(start - skew), size + skew, MS_ASYNC) == 0;
}

void *map_journal(word offset, word size) {
    static char path[PATH_ROOM], full_note[PATH_ROOM];
    const char *folder = getenv("CLREPRO_JOURNALS");
    if (offset == 0) {
        if (!folder) return NULL;
        snprintf(path, sizeof path, "%s/%d-%llu.journal", folder, getpid(), (unsigned long long)now_ms());
        snprintf(full_note, sizeof full_note, "%s/" FULL_NOTE, folder);
    }
    if (access(full_note, F_OK) == 0) return NULL;
    struct rlimit most; /* growing past it would kill the application */
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && offset + size > most.rlim_cur) return NULL;
    /* Opened anew each time, because applications close descriptors that they did not open. */
    int file = open(path, O_RDWR | O_CLOEXEC | (offset ? 0 : O_CREAT | O_EXCL), 0600);
    if (file < 0) return NULL;
    void *view = MAP_FAILED;
    if (posix_fallocate(file, offset, size) == 0) /* or else a full disk would be a SIGBUS */
        view = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    close(file);
    return view == MAP_FAILED ? NULL : view;
}

void start_companion(void) {
    const char *path = getenv("CLREPRO_COMPANION");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    void *start = library ? dlsym(library, COMPANION_ENTRY) : NULL;
    if (start) ((void (*)(void))start)();
}

const char *library_holding(void *address, char *room, size_t size) {
    Dl_info found;
    snprintf(room, size, "%s", dladdr(address, &found) ? found.dli_fname : "");
    return room;
}

int is_behind_stand_in(void) { return 0; } /* here it stands in only for a loader that has no layers */

void *loader_function(const char *name) {
    const char *path = getenv("CLREPRO_LOADER");
    void *loader = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    return loader ? dlsym(loader, name) : NULL;
}
#endif
