/* ---- Extension functions are looked up by name. Several threads may do that at once. ---- */

static cl_uint repro_revision_of(const char *extension)
{
    size_t size = 0;
    cl_uint revision = 0;
    if (clGetDeviceInfo(FOUND_DEVICE, CL_DEVICE_EXTENSIONS_WITH_VERSION, 0, NULL, &size))
        return 0;
    char *listed = repro_zeroed(size + 1);
    clGetDeviceInfo(FOUND_DEVICE, CL_DEVICE_EXTENSIONS_WITH_VERSION, size, listed, NULL);
    for (size_t item = 0; item + REPRO_NAME_VERSION_SIZE <= size; item += REPRO_NAME_VERSION_SIZE)
        if (repro_same(listed + item + sizeof revision, extension))
            memcpy(&revision, listed + item, sizeof revision);
    free(listed);
    return revision;
}

void repro_look_up(repro_extension_function *function)
{
    if (function->address)
        return;
    int is_listed = repro_has_item(repro_shared->device.extensions, function->extension);
    void *address = is_listed ? clGetExtensionFunctionAddressForPlatform(FOUND_PLATFORM, function->name) : NULL;
    if (!address)
        repro_give_up("%s", REPRO_FUNCTION_MISSING(function->name));
    function->address = (void (*)(void))(uintptr_t)address;
}

int repro_is_older(repro_extension_function *function, cl_uint revision, const cl_ulong *properties)
{
    if (!function->revision)
        function->revision = repro_revision_of(function->extension);
    if (!function->revision)
        repro_give_up("%s", REPRO_REVISION_UNKNOWN(function->name));
    if (function->revision < revision && properties && *properties)
        repro_give_up("%s", REPRO_PROPERTIES_TOO_NEW(function->name));
    return function->revision < revision;
}

/* Each thread reuses its pages, or a loop would seem to leak. */
const void *repro_at_page_end(const void *list, size_t size)
{
    enum { GUARD_BYTES = 1 << 16 }; /* a whole number of pages on every system */
    static REPRO_THREAD_LOCAL size_t room;
    static REPRO_THREAD_LOCAL char *end;
    if (!end || size > room) {
        room = (size / GUARD_BYTES + 1) * GUARD_BYTES;
#ifdef _WIN32
        char *start = VirtualAlloc(NULL, room + GUARD_BYTES, MEM_RESERVE, PAGE_NOACCESS);
        int has_failed = !start || !VirtualAlloc(start, room, MEM_COMMIT, PAGE_READWRITE);
#else
        char *start = mmap(NULL, room + GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        int has_failed = start == MAP_FAILED || mprotect(start, room, PROT_READ | PROT_WRITE);
#endif
        if (has_failed)
            repro_give_up("%s", REPRO_OUT_OF_MEMORY);
        end = start + room;
    }
    return memcpy(end - size, list, size);
}
