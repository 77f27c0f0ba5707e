"""The most that clrepro accepts. Each is far above real use; docs/limits.md lists them for users."""

KIB, MIB, GIB = 2**10, 2**20, 2**30

SPEC_BYTES = 32 * MIB
SPEC_VALUES = 4_000_000  # scalars, lists and mappings, counting each use of an alias in full
STEPS_FILE_BYTES = 256 * MIB
STEPS_FILE_VALUES = 16_000_000
NESTING = 64
STEPS = 1_000_000  # as written, over the main run and all variants
LOOP_DEPTH = 16
THREADS = 64  # of one step
MEASUREMENTS = 64  # steps of one run with `time` or `leak`, and those that they are compared with
VARIANTS = 100
DATA_BYTES = 4 * GIB  # one piece of data
HOST_BYTES = 16 * GIB  # all the host memory of one run
ARGUMENT_BYTES = 1 * MIB
PROGRAM_BYTES = 256 * MIB  # one source, header or binary
ARCHIVE_MEMBERS = 50_000
UNPACKED_BYTES = 16 * GIB
JSON_BYTES = 32 * MIB  # a manifest, a result or a machine record
MAIL_BYTES = 64 * MIB
RETURNED_BYTES = 256 * MIB  # read in search of results, in one file or folder, with each level counted
RETURNED_PARTS = 100_000  # files, parts of mails and results in it
PASTED_BYTES = 4 * MIB  # of the results in it that have to be unquoted and unwrapped
RETURNED_DEPTH = 8
CLINFO_BYTES = 4 * MIB
RECORDING_BYTES = 4 * GIB  # unpacked; the recorder's zip has no 64-bit sizes
RECORDING_JSON_BYTES = 4 * MIB
OUTPUT_BYTES = 16 * MIB  # what is kept of each of a run's stdout and stderr
ISOLATED_LAUNCHES, ISOLATED_BYTES = 20_000, 512 * MIB  # isolate samples the launches beyond these
PREPARED_LAUNCHES, PREPARED_BYTES = 2_000, 64 * MIB  # likewise, for a spec that has to travel
FIRST_LAUNCHES_BYTES = 4 * GIB  # what the first launch of each kernel may bring those to
TICKET_BYTES = 25_000_000  # GitHub's limit on attachments: a warning only


def size_text(size: int) -> str:
    """Returns a size in the largest unit that suits it, such as `32 MiB`."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size} bytes"
