"""Writes the tracing driver's wrapper for each core function."""

from clrepro.opencl.functions import core_function_names, function

HANDLES = {
    "cl_platform_id", "cl_device_id", "cl_context", "cl_command_queue", "cl_mem", "cl_sampler", "cl_program",
    "cl_kernel", "cl_event",
}  # fmt: skip
# Parameters whose shape the table of prototypes does not give.
LISTS = {
    "strings": (
        "count",
        'put_content(&r, strings[i], lengths && lengths[i] ? lengths[i] : strlen(strings[i] ?: ""));',
    ),
    "binaries": ("num_devices", "put_content(&r, binaries[i], lengths ? lengths[i] : 0);"),
    "header_include_names": ("num_input_headers", "put_text(&r, header_include_names[i]);"),
    "image_format": (2, "put_number(&r, ((const cl_uint *)image_format)[i]);"),
    "buffer_create_info": (2, "put_number(&r, ((const size_t *)buffer_create_info)[i]);"),
}
SINGLES = {"image_desc": "put_image_desc(&r, image_desc);", "fill_color": "put_content(&r, fill_color, 16);"}


def wrappers():
    # Debian's headers, and the tables of the drivers that are traced, end with OpenCL 3.0.
    functions = [function(name) for name in core_function_names() if function(name).since <= (3, 0)]
    installs = "".join(f"    WRAP({prototype.name});\n" for prototype in functions)
    return "".join(map(_wrapper, functions)) + f"static void wrap_all(void)\n{{\n{installs}}}\n"


def _wrapper(prototype):
    declared = ", ".join(
        f"{'const ' * parameter.const}{parameter.ctype.replace('callback', 'void*')} {parameter.name}"
        for parameter in prototype.parameters
    )
    call = f"real.{prototype.name}({', '.join(parameter.name for parameter in prototype.parameters)})"
    lines = ["static unsigned long calls;", "record r;", f'open_call(&r, "{prototype.name}");']
    lines += [
        f'put_name(&r, "{parameter.name}"); {_argument(parameter)}' for parameter in prototype.parameters
    ]
    lines += ["close_record(&r);", f'cl_int code = inject("{prototype.name}", &calls);']
    has_status = prototype.position("errcode_ret") is not None
    if prototype.returns == "cl_int":
        lines += [f"if (!code) code = {call};", "else if (code == DROPPED) code = CL_SUCCESS;"]
    elif prototype.returns == "void":
        lines += [f"if (!code) {call};"]
    else:
        # The caller's own variable goes to the driver, which may leave it as it was.
        lines += ["if (!errcode_ret) errcode_ret = &code;", "if (code) *errcode_ret = code;"] * has_status
        lines += [f"{prototype.returns} result = code ? NULL : {call};"] + [
            "code = *errcode_ret;"
        ] * has_status
    lines += ['open_record(&r, "returned");', 'put_name(&r, "code"); put_number(&r, code);']
    if prototype.returns not in ("cl_int", "void"):
        lines += [f'put_name(&r, "result"); put_address(&r, "{prototype.returns}", result);']
    lines += [
        _made(prototype, parameter)
        for parameter in prototype.parameters
        if parameter.is_pointer and parameter.element in HANDLES and not parameter.const
    ]
    returned = {"cl_int": "return code;", "void": ""}.get(prototype.returns, "return result;")
    body = "\n    ".join([*lines, "close_record(&r);", returned])
    return f"static {prototype.returns} traced_{prototype.name}({declared or 'void'})\n{{\n    {body}\n}}\n\n"


def _argument(parameter):
    if parameter.name in LISTS:
        return _list(parameter.name, *LISTS[parameter.name])
    if parameter.name in SINGLES:
        return SINGLES[parameter.name]
    if not parameter.is_pointer and parameter.ctype != "callback":
        return _scalar(parameter.ctype, parameter.name)
    if parameter.ctype == "char*":
        return f"put_text(&r, {parameter.name});"
    if parameter.const and parameter.name.endswith("properties"):
        return f"put_properties(&r, {parameter.name}, {1 if 'partition' in parameter.ctype else 2});"
    if parameter.ctype == "void*":
        holds_input = (
            parameter.length
            and parameter.name != "src_ptr"
            and (parameter.const or parameter.name == "host_ptr")
        )
        return (
            f"put_content(&r, {parameter.name}, {parameter.length});"
            if holds_input
            else _scalar("void*", parameter.name)
        )
    if parameter.length and (parameter.const or parameter.ctype == "void**"):
        return _list(parameter.name, parameter.length, _scalar(parameter.element, f"{parameter.name}[i]"))
    return f'put_address(&r, "out", {parameter.name});'


def _list(name, count, statement):
    return f"if (put_list(&r, {name})) for (size_t i = 0; i < ({count}); i++) {statement}"


def _scalar(ctype, value):
    if ctype in HANDLES or ctype == "void*":
        return f'put_address(&r, "{ctype}", {value});'
    return f"put_number(&r, {value});"


def _made(prototype, parameter):
    """Logs the objects that a call wrote through a pointer."""
    if prototype.name in ("clGetPlatformIDs", "clGetDeviceIDs"):
        return ""
    total = f"{parameter.length}_ret"
    count = (
        f"{total} && *{total} < {parameter.length} ? *{total} : {parameter.length}" if parameter.length else 1
    )
    items = _list(parameter.name, count, _scalar(parameter.element, f"{parameter.name}[i]"))
    return f'if (!code && {parameter.name}) {{ put_name(&r, "{parameter.name}"); {items} }}'
