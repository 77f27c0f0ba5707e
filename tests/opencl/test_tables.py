"""The tables against Debian's headers, which a C compiler judges, and the schema against the tables."""

import re
import subprocess
from pathlib import Path

import pytest

from clrepro.data.types import TYPES
from clrepro.opencl.constants import ANSWERS, ERRORS, GROUPS, VALUES
from clrepro.opencl.functions import (
    Action,
    Role,
    all_functions,
    core_function_names,
    function,
    function_names,
)
from clrepro.opencl.images import pixel_layout
from clrepro.opencl.types import STRUCTS, scalar_name
from clrepro.spec.schemas import schema
from tests.drivers import TOOLS, need, need_program

HEADER = Path("/usr/include/CL/cl.h")
PRELUDE = "#define CL_TARGET_OPENCL_VERSION {}\n#define CL_USE_DEPRECATED_OPENCL_1_0_APIS\n"
INCLUDES = "#include <stddef.h>\n#include <CL/cl_icd.h>\n#include <CL/cl_ext.h>\n"
WITHDRAWN = [
    "CL_COMMAND_BUFFER_CAPABILITY_OUT_OF_ORDER_KHR",
    "CL_CONTEXT_OFFLINE_DEVICES_AMD",
]  # from the newer headers
IN_HEADERS = [name for name in core_function_names() if function(name).since <= (3, 0)]  # Debian's end there
NEWER_HEADERS = (
    TOOLS / "pocl-7.1/include"
)  # Debian's have revision 0.9.0 of cl_khr_command_buffer, and these 0.9.7


def compiled(text, *flags, version=300):
    need(HEADER.exists(), "opencl-headers")
    command = [need_program("cc"), "-x", "c", "-w", *(flags or ["-fsyntax-only"]), "-"]
    done = subprocess.run(command, input=PRELUDE.format(version) + text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_in_c(claims, is_newer=False):
    need(not is_newer or NEWER_HEADERS.exists(), "the pocl-7.1 driver")
    flags = ("-fsyntax-only", "-DCL_ENABLE_BETA_EXTENSIONS", f"-I{NEWER_HEADERS}") if is_newer else ()
    compiled(INCLUDES + "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims), *flags)


def has_type(name, returns, parameters):
    # The headers leave out the const of a list of queues that clEnqueueCommandBufferKHR only reads.
    types = [
        "const " * (parameter.const and (name, parameter.role) != ("clEnqueueCommandBufferKHR", Role.QUEUES))
        + parameter.ctype
        for parameter in parameters
    ]
    return f"__builtin_types_compatible_p({name}_fn, {returns} (*)({', '.join(types)}))"


def prototypes(version):
    text = compiled("#include <CL/cl.h>", "-E", "-P", version=version)
    found = re.findall(
        r"extern\s+([\w\s*]+?)\s*\b(cl[A-Z]\w+)\s*\((.*?)\)\s*(?:__attribute__[^;]*)?;", text, re.S
    )
    return {name: (returns, parameters) for returns, name, parameters in found}


def test_each_prototype_is_the_headers_word_for_word():
    declared = prototypes(300)
    assert declared.keys() == set(IN_HEADERS)
    for name, (returns, parameters) in declared.items():
        parameters = re.sub(r"void\s*\(\s*\*\s*(\w+)\)\s*\([^)]*\)", r"callback \1", parameters)
        parameters = re.sub(r"(\w+)\[\]", r"*\1", parameters)
        ours = ",".join(
            f"{'const' * each.const}{each.ctype}{each.name}" for each in function(name).parameters
        )
        mine = f"{function(name).returns}({ours or 'void'})"
        assert "".join(mine.split()) == "".join(f"{returns}({parameters})".split()), name


@pytest.mark.parametrize("version", [100, 110, 120, 200, 210, 220])
def test_each_function_came_with_its_version(version):
    since = divmod(version // 10, 10)
    assert prototypes(version).keys() == {
        name for name in core_function_names() if function(name).since <= since
    }


def test_slots_constants_widths_and_layouts():
    claims = [f"offsetof(cl_icd_dispatch, {name}) == 8 * {function(name).slot}" for name in IN_HEADERS]
    claims += [f"{name} == {value}LL" for name, value in VALUES.items() if name not in WITHDRAWN]
    ctypes = {each.element for name in function_names() for each in function(name).parameters}
    ctypes |= {answer.removesuffix("[]") for answer in ANSWERS.values()}
    for ctype in ctypes - {"void", "char", "text", "callback", *STRUCTS}:
        claims.append(f"sizeof({ctype}) == {TYPES[scalar_name(ctype)].size}")
    for struct, fields in STRUCTS.items():
        offset = 0
        for field, ctype in fields.items():
            size = TYPES[scalar_name(ctype)].size
            offset += -offset % size
            claims.append(
                f"offsetof({struct}, {field}) == {offset} && sizeof((({struct} *)0)->{field}) == {size}"
            )
            offset += size
        claims.append(f"sizeof({struct}) == {offset}")
    assert_in_c(claims, is_newer=True)
    assert_in_c(f"{name} == {VALUES[name]}" for name in WITHDRAWN)


def test_extension_prototypes_are_those_of_old_and_new_headers():
    rows = [function(name) for name in function_names() if function(name).extension]
    assert_in_c((has_type(row.name, row.returns, row.parameters) for row in rows), is_newer=True)
    assert_in_c(
        has_type(row.name, row.returns, [parameter for parameter in row.parameters if not parameter.since])
        for row in rows
        if row.added_parameter and "SVM" not in row.name
    )


def test_a_recorded_command_has_the_parameters_of_its_enqueue():
    left_out = (Role.WAITS, Role.EVENT, Role.BLOCKING)
    for row in (row for row in all_functions() if row.records):
        enqueued = {
            parameter.name for parameter in function(row.records).parameters if parameter.role not in left_out
        }
        assert enqueued - set(row.parameter_names) == {"num_events_in_wait_list"}, row


def test_newer_functions_follow_the_headers_table_and_match_their_extensions():
    newer = [function(name) for name in core_function_names() if name not in IN_HEADERS]
    assert [row.name for row in newer] == ["clGetKernelSuggestedLocalWorkSize"]
    for number, row in enumerate(newer):
        is_same = has_type(f"{row.name}KHR", row.returns, row.parameters)
        assert_in_c([is_same, f"sizeof(cl_icd_dispatch) == 8 * {row.slot - number}"])


def test_only_one_core_function_may_be_null():
    assert [name for name in core_function_names() if function(name).may_be_null] == [
        "clSetCommandQueueProperty"
    ]


def test_extension_rows_have_the_headers_slots_and_names():
    rows = [row for row in all_functions() if row.extension]
    assert_in_c(
        f"offsetof(cl_icd_dispatch, {row.name}) == 8 * {row.slot}" for row in rows if row.dispatch_slot
    )
    declared = "".join(path.read_text() for path in HEADER.parent.glob("cl_*.h"))
    assert [row.name for row in rows if not row.returns and row.name not in declared] == []


@pytest.mark.parametrize("name", function_names())
def test_a_functions_roles_fit_its_action(name):
    row = function(name)
    roles = [parameter.role for parameter in row.parameters if parameter.role]
    assert len(roles) == len(set(roles))
    assert (
        row.enqueues
        == name.startswith("clEnqueue")
        == (bool({Role.QUEUE, Role.QUEUES} & {*roles}) and row.action not in ("flush", "finish", "create"))
    )
    assert {parameter.offset for parameter in row.parameters} <= {None, *row.parameter_names}
    needed = {
        Action.READ: {Role.SOURCE, Role.TARGET, Role.BLOCKING},
        Action.WRITE: {Role.SOURCE, Role.TARGET, Role.BLOCKING},
        Action.COPY: {Role.SOURCE, Role.TARGET},
        Action.FILL: {Role.TARGET},
        Action.MAP: {Role.MAPPED, Role.MAP_FLAGS, Role.BLOCKING},
        Action.UNMAP: {Role.MAPPING},
        **dict.fromkeys(
            (Action.RETAIN, Action.RELEASE, Action.QUERY, Action.LAUNCH), frozenset({Role.SUBJECT})
        ),
    }
    assert needed.get(row.action, set()) <= set(roles)


def test_no_core_constant_is_missing():
    need(HEADER.exists(), "opencl-headers")
    defined = set(re.findall(r"^#define (CL_\w+)\s+[-(\dC]", HEADER.read_text(), re.M))
    assert {name for name in defined - VALUES.keys() if "_VERSION_M" not in name} <= {
        "CL_NAME_VERSION_MAX_NAME_SIZE",
        "CL_VERSION_PATCH_BITS",
        "CL_VERSION_PATCH_MASK",
        "CL_KHRONOS_VENDOR_ID_CODEPLAY",
    }


def short_names(group, prefix):
    return {name.removeprefix(prefix).lower() for name in GROUPS[group]}


@pytest.mark.parametrize(
    ("path", "table"),
    [
        ("function_name", set(function_names())),
        ("query_name", set(ANSWERS)),
        ("type", set(TYPES)),
        ("code/else", set(ERRORS)),
        ("buffer/properties/flags/else", short_names("cl_mem_flags", "CL_MEM_")),
        ("buffer/properties/flags/then/items", short_names("cl_mem_flags", "CL_MEM_")),
        ("image/properties/flags/else", short_names("cl_mem_flags", "CL_MEM_")),
        ("image/properties/flags/then/items", short_names("cl_mem_flags", "CL_MEM_")),
        ("image/properties/order", short_names("cl_channel_order", "CL_")),
        ("image/properties/channel", short_names("cl_channel_type", "CL_")),
        ("sampler/properties/addressing", short_names("cl_addressing_mode", "CL_ADDRESS_")),
        ("sampler/properties/filter", short_names("cl_filter_mode", "CL_FILTER_")),
        ("verbs/definitions/map/properties/flags/else", short_names("cl_map_flags", "CL_MAP_")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_schema_lists_what_the_tables_hold(path, table):
    node = schema("spec")["definitions"]
    for key in path.split("/"):
        node = node[key]
    assert set(node["enum"]) == table


def test_every_channel_type_has_a_layout():
    assert [name for name in GROUPS["cl_channel_type"] if not pixel_layout("CL_R", name)] == []
