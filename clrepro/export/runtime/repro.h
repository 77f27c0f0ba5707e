/* Support for a reproduction that clrepro has exported. It is the same for every spec, and the bug is in repro.c.
 *
 * repro.c includes it twice: first for declarations, and last, with REPRO_IMPLEMENTATION, for the code. So the
 * system's headers come after the spec's names and cannot clash with them.
 *
 * The program is a supervisor that starts itself again as a worker for each attempt. Only workers load a driver.
 * A worker notes each call in shared memory before making it; the supervisor holds the clock and judges.
 */
#ifndef REPRO_H
#define REPRO_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _CRT_SECURE_NO_WARNINGS
#define _CRT_SECURE_NO_WARNINGS
#endif
#include <stddef.h>
#include <stdint.h>

#if UINTPTR_MAX != UINT64_MAX
#error "build this as a 64-bit program"
#endif

/* `clrepro replay` compiles the implementation once, apart from the steps. */
#ifndef REPRO_FOR_REPLAY
#define REPRO_GLOBAL static
#elif defined(REPRO_IMPLEMENTATION)
#define REPRO_GLOBAL
#else
#define REPRO_GLOBAL extern
#endif
#ifdef _MSC_VER
#define REPRO_THREAD_LOCAL __declspec(thread)
#else
#define REPRO_THREAD_LOCAL __thread
#endif

#include "opencl.h"

#include "interface.h"

#include "extension_interface.h"

#include "extension_calls.h"

#endif
#ifdef REPRO_IMPLEMENTATION

#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define REPRO_WORKER_FLAG "--internal-worker"

/* How a process ended. */
typedef struct {
    const char *signal;
    long long status;
} repro_process_end;

#include "tables.h"

#include "constants.h"

#include "unicode.h"

#include "text.h"

#include "patterns.h"

#include "privacy.h"

#include "json.h"

#include "posix.h"

#include "windows.h"

#include "stacks.h"

#include "linux_stacks.h"

#include "windows_stacks.h"

#include "concurrency.h"

#include "data.h"

#include "compare.h"

#include "selector.h"

#include "shared.h"

#include "aborts.h"

#include "devices.h"

#include "extensions.h"

#include "worker.h"

#include "checks.h"

#include "threads.h"

#include "measures.h"

#include "tasks.h"

#include "record.h"

#include "machine.h"

#include "leader.h"

#include "supervisor.h"

#include "confirmation.h"

#include "judge.h"

#include "result.h"

#include "terminal.h"

#include "replay.h"

#include "files.h"

#include "main.h"

#endif
