"""OpenCL's named constants: errors, flags, enumerations and queries."""

from pathlib import Path

# Stands for the error of a function that has no code to give, such as clSVMAlloc.
RETURNED_NULL = -(2**31)

VALUES: dict[str, int] = {}
GROUPS: dict[str, list[str]] = {}  # a C type, `error` or `execution_status`, and its constants
ANSWERS: dict[str, str] = {}  # a query and its answer's type: `text`, a C type, or `TYPE[]`


def _read_table() -> None:
    group: list[str] = []
    for line in Path(__file__).with_suffix(".txt").read_text("ascii").splitlines():
        if line.startswith("["):
            group = GROUPS.setdefault(line[1:-1], [])
        elif line.startswith("CL_"):
            name, value, *answer = line.split()
            group.append(name)
            VALUES[name] = int(value, 0)
            if answer:
                ANSWERS[name] = answer[0]


_read_table()
GROUPS["cl_svm_mem_flags"] = GROUPS["cl_mem_flags"]
GROUPS["cl_mem_info_intel"].append("CL_MEM_ALLOC_FLAGS_INTEL")  # a property, and a query too
ANSWERS["CL_MEM_ALLOC_FLAGS_INTEL"] = "cl_mem_alloc_flags_intel"
ERRORS = {name: VALUES[name] for name in GROUPS["error"]} | {"RETURNED_NULL": RETURNED_NULL}
# Queries whose answer counts an object's references or mappings, and so depends on all that uses it.
COUNT_QUERIES = frozenset(
    VALUES[f"CL_{subject}_REFERENCE_COUNT"]
    for subject in "DEVICE CONTEXT QUEUE MEM SAMPLER PROGRAM KERNEL EVENT".split()  # noqa: SIM905
) | {VALUES["CL_MEM_MAP_COUNT"], VALUES["CL_COMMAND_BUFFER_REFERENCE_COUNT_KHR"]}
_ERROR_NAMES = {code: name for name, code in ERRORS.items()}


def error_name(code: int) -> str:
    """Returns the name of an error. A vendor's own code, such as NVIDIA's -9999, stays a number."""
    return _ERROR_NAMES.get(code, str(code))


def spelled_error(code: int) -> str | int:
    """Returns an error as a spec holds it: by its name, or as a number if it has none."""
    return _ERROR_NAMES.get(code, code)


def constant_name(ctype: str, value: int) -> str:
    """Returns the name of a type's constant, or an empty string if it has none of that value."""
    return next((name for name in GROUPS.get(ctype, ()) if VALUES[name] == value), "")
