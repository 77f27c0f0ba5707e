"""The limits by which replay and an exported program both decide how a worker's attempt ended."""

DISCOVERY_SECONDS = 30.0  # for a driver to load and list its devices
HOST_SECONDS = 600.0  # for clrepro's own work between calls, which is never the driver's hang
BUILD_LOG_SECONDS = 10.0
SIGNALS_FROM_OUTSIDE = frozenset({"SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU"})

COMPILER_SECONDS = 30.0  # that a compiler at work may take in one call, beyond the call's timeout
# Parts of the names of the libraries that hold a compiler. The embedded PoCL has its LLVM linked in.
COMPILER_LIBRARIES = (
    *("LLVM", "clang", "libpocl-21062cec", "RusticlOpenCL", "libigc", "libigdfcl", "comgr"),
    *("nvidia-nvvm", "nvidia-ptxjit", "nvidia-gpucomp", "nvidia-compiler"),
)
SUPPORT_LIBRARIES = ("/libc.so", "/libc-", "/libstdc++", "/libgcc_s", "/ld-")  # which any code calls
SAMPLES, DECISIVE_SAMPLES = 100, 10  # looks at a worker's threads: the most, and enough that find no compiler

EXTRA_CALL_SECONDS = 0.02  # for a callback's call that should not come
LATE_CALL_SECONDS = 1.0  # after the last step, for a callback with steps that has not been called yet
# A time may be off by these factors, beyond the spread of its rounds. Fewer than five show little of that.
MARGIN_OF_ROUNDS, MARGIN_OF_FEW_ROUNDS = 1.05, 1.1
SPINNING_SECONDS = 0.004  # of processor time, which a driver's idle threads can add to a step's rounds
# A time below this, over all its rounds, must be past its limit in several runs and within it in none.
TRUSTED_SECONDS, SLOW_RUNS, MOST_TIMED_RUNS = 0.5, 3, 5

# A wait this long may have ended in a reset of the GPU, whose work can have begun before the wait did.
SHARE_OF_TDR_DELAY = 0.75

# A thread that waits for a lock is part of a deadlock, where one that waits for a condition has no work.
LOCKING_FUNCTIONS = (
    "mutex_lock",
    "mutex_timedlock",
    "mutex_clocklock",
    "rwlock_",
    "lll_lock_wait",
    "CriticalSection",
    "AcquireSRWLock",
)
WAITING_FRAMES = 4  # the innermost, in which the system's own functions wait
KERNEL_FUNCTION_PREFIX = "_pocl_kernel_"
