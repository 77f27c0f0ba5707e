/* ---- The operating system's threads, and its accounts of time and memory ---- */
#ifdef _WIN32

typedef HANDLE repro_native_thread;
#define REPRO_THREAD_ENTRY(name, argument) static DWORD WINAPI name(void *argument)
#define repro_start_thread(thread, entry, argument) ((*(thread) = CreateThread(NULL, 0, entry, argument, 0, NULL)) != NULL)
#define repro_join_thread(thread) (WaitForSingleObject(thread, INFINITE), CloseHandle(thread))
#define repro_thread_id() ((long)GetCurrentThreadId())
#define repro_faulted_thread(stack) ((long)(stack)->faulted_thread)
#define repro_yield() SwitchToThread()
#define repro_doze() Sleep(1)
#define repro_seconds_in_run_queue() 0.0
#define REPRO_PROCESSOR_TICK 0.016 /* Windows charges processor time in whole ticks */

static double repro_wall_seconds(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (double)count.QuadPart / (double)frequency.QuadPart;
}

static double repro_processor_seconds(int of_this_thread)
{
    FILETIME unused, kernel = {0}, user = {0};
    if (of_this_thread)
        GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel, &user);
    else
        GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
    double high = (double)kernel.dwHighDateTime + user.dwHighDateTime;
    return (high * 4294967296.0 + kernel.dwLowDateTime + user.dwLowDateTime) / 1e7;
}

/* Returns the process's private bytes, or 0 if the system does not say. */
static double repro_process_bytes(void)
{
    PROCESS_MEMORY_COUNTERS counters = {0};
    K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return (double)counters.PagefileUsage;
}

#else

#include <pthread.h>
#include <sched.h>
#if defined(__linux__) && !defined(REPRO_STARTS_THREADS) /* so that other specs link without -pthread on any glibc */
#pragma weak pthread_create
#pragma weak pthread_join
#endif

typedef pthread_t repro_native_thread;
#define REPRO_THREAD_ENTRY(name, argument) static void *name(void *argument)
#define repro_start_thread(thread, entry, argument) (!pthread_create(thread, NULL, entry, argument))
#define repro_join_thread(thread) pthread_join(thread, NULL)
#define repro_yield() sched_yield()
#define repro_doze() nanosleep(&(struct timespec){0, 100000}, NULL)
#define REPRO_PROCESSOR_TICK 1e-8
#if defined(__linux__) && defined(REPRO_HAS_STACKS)
#define repro_thread_id() syscall(SYS_gettid)
#define repro_faulted_thread(stack) ((stack)->crashed_thread)
#else
#define repro_thread_id() 1
#define repro_faulted_thread(stack) 0
#endif

#define repro_wall_seconds repro_clock

/* The process's time includes that of its finished children, since PoCL runs a linker. */
static double repro_processor_seconds(int of_this_thread)
{
    struct timespec own;
    struct rusage children = {0};
    if (!of_this_thread)
        getrusage(RUSAGE_CHILDREN, &children);
    clock_gettime(of_this_thread ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID, &own);
    return (double)(own.tv_sec + children.ru_utime.tv_sec + children.ru_stime.tv_sec) + (double)own.tv_nsec / 1e9
        + (double)(children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

static double repro_second_number_in(const char *path)
{
    double first, second;
    FILE *file = fopen(path, "r");
    int count = file ? fscanf(file, "%lf %lf", &first, &second) : 0;
    if (file)
        fclose(file);
    return count == 2 ? second : 0;
}

/* How long this thread has been ready to run while others had the processors. */
#define repro_seconds_in_run_queue() (repro_second_number_in("/proc/thread-self/schedstat") / 1e9)

/* The process's resident bytes, or 0 if the system does not say. */
#define repro_process_bytes() (repro_second_number_in("/proc/self/statm") * (double)sysconf(_SC_PAGESIZE))

#endif

/* Takes a lock, which starts out as 0. No lock is held during a call of the spec's, so none hides a race. */
static void repro_lock(volatile int64_t *lock)
{
    while (repro_atomic_exchange(lock, 1))
        repro_yield();
}

#define repro_unlock(lock) (void)repro_atomic_exchange(lock, 0)
