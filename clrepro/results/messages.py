"""The sentences that an executor or the judge puts in a result. Names in braces are for `str.format`."""

# In a failure's output and its diff.
OUTPUT_LEFT_OUT = "\n[{count} characters left out]\n"
NO_FINAL_NEWLINE = " (no newline at the end)"
DIFF_EXPECTED, DIFF_ACTUAL, DIFF_ORIGIN = "expected", "actual", " (from line {line})"

# Why an attempt or a run says nothing about the driver.
FUNCTION_MISSING = "the driver lacks {function}"
REVISION_UNKNOWN = (
    "the driver names no revision of the extension, on which the prototype of {function} depends"
)
PROPERTIES_TOO_NEW = "in the driver's revision of the extension, {function} takes no properties"
NULL_AFTER_ACCEPTED_ERROR = "'{name}' is NULL after an error that the spec accepts"
REFERENCE_READ_LESS_OFTEN = "the variant that gives the expected values made this read less often"
REFERENCE_READ_MORE_OFTEN = "the variant that gives the expected values made this read more often"
REFERENCE_FAILED = "variant '{variant}' gives the expected values, and its run did not pass"
OUT_OF_MEMORY = "this machine has too little memory for the spec's data"
ENDED_FROM_OUTSIDE = "the run was ended by {signal}, perhaps for lack of memory"
CRASH_BEFORE_FIRST_CALL = "the worker crashed before the first call"
TOO_NOISY = "the measurement of step {step} does not decide: {summary}"
UNFINISHED = "{work} did not finish"
ENV_REFUSED = "the spec sets {names}, which is not a known driver switch; to allow it: {flags}"
ENV_HIDES_DEVICE = "its env hides the main run's device"
SETUP_UNCONFIRMED = "the run was clean, but nobody has confirmed the set-up: {conditions}"
SETUP_ABSENT = "the run passed, on a machine where this condition of the bug does not hold: {conditions}"
SETUP_UNKNOWN = "the run was clean, but the person who ran it does not know about the set-up: {conditions}"
ATTEMPT_UNFINISHED = "{attempt} of {run} began and never finished: {cause}"
MAY_HAVE_FROZEN = "the machine may have frozen"
HOW_TO_CONFIRM_SETUP = "; if it holds, pass --confirm-setup"
TRIVIAL_KERNEL_FAILS = "even a trivial kernel fails on this driver ({symptom}): {cure}"
OUT_OF_ORDER_REFUSED = "the spec needs out-of-order queues, and the device refused one"
OUT_OF_ORDER_IGNORED = (
    "the device advertises no out-of-order queues, so the hang may be a command behind a user event"
)
CURE_FOR_COMPILER = "its compiler does not work here; update or reinstall the driver"
CURE_FOR_DRIVER = "repair or reinstall the driver"
CURE_FOR_POCL = "PoCL needs ld and the C development files (on Debian: apt install binutils libc6-dev gcc)"

# Notes.
SOURCE_STOOD_IN = "The source of program '{program}' stood in for its binary."
PASSED_ELSEWHERE = (
    "The bug was captured on {device}. A pass on another device does not show that it is fixed."
)
CALLBACK_NEVER_RAN = (
    "A callback was never called, so its steps did not run. A `called` step would insist on it."
)
STOPPED_EARLY = "The run stopped early, at an error that the spec accepts."
CONTROL_FAILED = (
    "The control '{variant}' failed too, though it ought to pass: the cause may not be the one meant."
)
DEVICE_WEDGED = "Afterwards even a trivial kernel did not run ({symptom}): the device may be wedged."
GPU_MAY_HAVE_RESET = "The GPU was busy for so long that Windows may have reset it."
PAUSING_AFTER_RESET = "pausing for {seconds} s: Windows may have reset the GPU, and too many resets crash it"
SPEC_EXPLAINS = "the spec itself explains the {symptom}, at {finding}"
CANNOT_SHOW_BUG = "the run was clean, but the spec cannot show its bug, at {finding}"
MACHINE_EXPLAINS = "this machine's own trouble explains the {symptom}: {trouble}"
ALSO_FAILED = "The same attempt had another failure: {symptom}."

# The machine's trouble.
DISK_FULL = "a disk or a quota is full; make room in the temporary folder and the driver's cache"
FILE_SIZE_LIMIT = "the driver met the limit on the size of a file; raise it (ulimit -f)"
MEMORY_LIMIT = "the driver ran up against the limit on memory; raise it (ulimit -v or -d)"
PLATFORM_HAS_NO_DEVICE = "the driver of platform '{platform}' loaded, but offers no device"
HOW_TO_ENABLE_RUSTICL = " (it offers only those that RUSTICL_ENABLE names, as in RUSTICL_ENABLE=llvmpipe)"
