"""Writes the tracing driver's wrapper for each core function."""

from clrepro.opencl.functions import function, function_names

HANDLES = {
    "cl_platform_id", "cl_device_id", "cl_context", "cl_command_queue", "cl_mem", "cl_sampler", "cl_program",
    "cl_kernel", "cl_event",
}  # fmt: skip
# Parameters whose shape the table of signatures does not give.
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
    functions = [function(name) for name in function_names()]
    installs = "".join(f"    WRAP({each.name});\n" for each in functions)
    return "".join(map(_wrapper, functions)) + f"static void wrap_all(void)\n{{\n{installs}}}\n"


def _wrapper(each):
    declared = ", ".join(
        f"{'const ' * p.const}{p.ctype.replace('callback', 'void*')} {p.name}" for p in each.parameters
    )
    call = f"real.{each.name}({', '.join(p.name for p in each.parameters)})"
    lines = ["static unsigned long calls;", "record r;", f'open_call(&r, "{each.name}");']
    lines += [f'put_name(&r, "{p.name}"); {_argument(p)}' for p in each.parameters]
    lines += ["close_record(&r);", f'cl_int code = inject("{each.name}", &calls);']
    has_status = each.position("errcode_ret") is not None
    if each.returns == "cl_int":
        lines += [f"if (!code) code = {call};"]
    elif each.returns == "void":
        lines += [f"if (!code) {call};"]
    else:
        # The caller's own variable goes to the driver, which may leave it as it was.
        lines += ["if (!errcode_ret) errcode_ret = &code;", "if (code) *errcode_ret = code;"] * has_status
        lines += [f"{each.returns} result = code ? NULL : {call};"] + ["code = *errcode_ret;"] * has_status
    lines += ['open_record(&r, "returned");', 'put_name(&r, "code"); put_number(&r, code);']
    if each.returns not in ("cl_int", "void"):
        lines += [f'put_name(&r, "result"); put_address(&r, "{each.returns}", result);']
    lines += [
        _made(each, p) for p in each.parameters if p.is_pointer and p.element in HANDLES and not p.const
    ]
    returned = {"cl_int": "return code;", "void": ""}.get(each.returns, "return result;")
    body = "\n    ".join([*lines, "close_record(&r);", returned])
    return f"static {each.returns} traced_{each.name}({declared or 'void'})\n{{\n    {body}\n}}\n\n"


def _argument(p):
    if p.name in LISTS:
        return _list(p.name, *LISTS[p.name])
    if p.name in SINGLES:
        return SINGLES[p.name]
    if not p.is_pointer and p.ctype != "callback":
        return _scalar(p.ctype, p.name)
    if p.ctype == "char*":
        return f"put_text(&r, {p.name});"
    if p.const and p.name.endswith("properties"):
        return f"put_properties(&r, {p.name}, {1 if 'partition' in p.ctype else 2});"
    if p.ctype == "void*":
        holds_input = p.length and p.name != "src_ptr" and (p.const or p.name == "host_ptr")
        return f"put_content(&r, {p.name}, {p.length});" if holds_input else _scalar("void*", p.name)
    if p.length and (p.const or p.ctype == "void**"):
        return _list(p.name, p.length, _scalar(p.element, f"{p.name}[i]"))
    return f'put_address(&r, "out", {p.name});'


def _list(name, count, statement):
    return f"if (put_list(&r, {name})) for (size_t i = 0; i < ({count}); i++) {statement}"


def _scalar(ctype, value):
    if ctype in HANDLES or ctype == "void*":
        return f'put_address(&r, "{ctype}", {value});'
    return f"put_number(&r, {value});"


def _made(each, p):
    """Logs the objects that a call wrote through a pointer."""
    if each.name in ("clGetPlatformIDs", "clGetDeviceIDs"):
        return ""
    total = f"{p.length}_ret"
    count = f"{total} && *{total} < {p.length} ? *{total} : {p.length}" if p.length else 1
    items = _list(p.name, count, _scalar(p.element, f"{p.name}[i]"))
    return f'if (!code && {p.name}) {{ put_name(&r, "{p.name}"); {items} }}'
