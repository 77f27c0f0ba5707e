/* ---- Asking the drivers what they have. Only a worker does. ---- */

enum { REPRO_MOST_PLATFORMS = 64, REPRO_NAME_VERSION_SIZE = 68 };

static void repro_load_opencl(void)
{
#ifdef REPRO_LOAD_OPENCL
    if (!clGetPlatformIDs && repro_hooks.bind_driver)
        repro_hooks.bind_driver();
    if (clGetPlatformIDs)
        return;
    void *library = repro_load_library(REPRO_LOADER);
#define REPRO_BIND(name, slot, major, minor, is_required) name = repro_symbol(library, #name);
    if (library) {
        REPRO_FUNCTIONS(REPRO_BIND)
    }
    if (!clGetPlatformIDs)
        repro_give_up("this machine has no OpenCL: %s is missing. It comes with the graphics driver", REPRO_LOADER);
#endif
}

static cl_uint repro_platforms(cl_platform_id *platforms)
{
    cl_uint count = 0;
    repro_begin_wait();
    repro_load_opencl();
    cl_int code = clGetPlatformIDs(REPRO_MOST_PLATFORMS, platforms, &count);
    return code ? 0 : count < REPRO_MOST_PLATFORMS ? count : REPRO_MOST_PLATFORMS;
}

static cl_uint repro_devices_of(cl_platform_id owner, cl_device_id *devices)
{
    cl_uint count = 0;
    repro_begin_wait();
    cl_int code = clGetDeviceIDs(owner, CL_DEVICE_TYPE_ALL, REPRO_MOST_DEVICES, devices, &count);
    return code ? 0 : count < REPRO_MOST_DEVICES ? count : REPRO_MOST_DEVICES;
}

/* Asks the device, or with none the platform. The answer has no bytes where the query is refused. */
static repro_text repro_query(cl_platform_id owner, cl_device_id target, cl_uint query)
{
    static char room[1 << 16];
    repro_text answer = {0};
    size_t size = 0;
    repro_begin_wait();
    cl_int code = target ? clGetDeviceInfo(target, query, sizeof room, room, &size)
                        : clGetPlatformInfo(owner, query, sizeof room, room, &size);
    if (code == CL_SUCCESS && size <= sizeof room)
        repro_add_bytes(&answer, room, size);
    return answer;
}

static const char *repro_query_text(cl_platform_id owner, cl_device_id target, cl_uint query)
{
    repro_text answer = repro_query(owner, target, query);
    return answer.bytes ? repro_trim(answer.bytes) : "";
}

static uint64_t repro_query_number(cl_device_id target, cl_uint query)
{
    repro_text answer = repro_query(NULL, target, query);
    return answer.size == 4 || answer.size == 8 ? repro_load_bits(answer.bytes, answer.size) : 0;
}

/* Returns the driver's table of functions, with which each of its objects starts. */
static void *const *repro_dispatch_table(const void *object)
{
#ifdef __APPLE__
    return (void)object, NULL;
#else
    return *(void *const *const *)object;
#endif
}

static const char *repro_library_of(cl_platform_id owner)
{
    void *const *table = repro_dispatch_table(owner);
    const char *file = table ? repro_file_holding(table[1]) : NULL; /* its clGetPlatformInfo */
    return file ? file : "";
}

static const char *repro_extension_abilities_of(cl_device_id target, const char *extensions)
{
    repro_text found = {0};
    repro_extend(&found, 0);
#define REPRO_ADD_ABILITY(ability, extension, query, bits)                                             \
    if (repro_has_item(extensions, extension) && (repro_query_number(target, query) & bits) == bits) \
        repro_add(&found, "%s ", ability);
    REPRO_EXTENSION_ABILITIES(REPRO_ADD_ABILITY)
    return found.bytes;
}

static char *repro_abilities_of(cl_device_id target, uint64_t type)
{
    uint64_t svm = repro_query_number(target, CL_DEVICE_SVM_CAPABILITIES);
    uint64_t queues = repro_query_number(target, CL_DEVICE_QUEUE_PROPERTIES);
    return repro_format("%s%s%s%s%s%s%s%s%s%s%s%s ", type & CL_DEVICE_TYPE_GPU ? " gpu" : "",
                        type & CL_DEVICE_TYPE_CPU ? " cpu" : "",
                        type & CL_DEVICE_TYPE_ACCELERATOR ? " accelerator" : "",
                        repro_query_number(target, CL_DEVICE_COMPILER_AVAILABLE) ? " compiler" : "",
                        repro_query_number(target, CL_DEVICE_IMAGE_SUPPORT) ? " images" : "",
                        *repro_query_text(NULL, target, CL_DEVICE_IL_VERSION) ? " il" : "",
                        repro_query_number(target, CL_DEVICE_PIPE_MAX_PACKET_SIZE) ? " pipes" : "",
                        queues & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE ? " out_of_order" : "",
                        svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER ? " svm_coarse" : "",
                        svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER ? " svm_fine" : "",
                        svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM ? " svm_system" : "",
                        svm & CL_DEVICE_SVM_ATOMICS ? " svm_atomics" : "");
}

/* Returns each OpenCL C that the device lists, as in `1.2, 3.0`. */
static const char *repro_c_versions(cl_device_id target)
{
    repro_text listed = repro_query(NULL, target, CL_DEVICE_OPENCL_C_ALL_VERSIONS), versions = {0};
    repro_extend(&versions, 0);
    for (size_t item = 0; item + REPRO_NAME_VERSION_SIZE <= listed.size; item += REPRO_NAME_VERSION_SIZE) {
        unsigned version = (unsigned)repro_load_bits(listed.bytes + item, 4);
        repro_add_item(&versions, ", ", repro_format("%u.%u", version >> 22, version >> 12 & 0x3ff));
    }
    return versions.bytes;
}

static void repro_describe_device(repro_device *facts, cl_platform_id owner, cl_device_id target)
{
    uint64_t type = repro_query_number(target, CL_DEVICE_TYPE);
    /* Oclgrind claims every type, and is no GPU to prefer. */
    REPRO_COPY(facts->type, type & CL_DEVICE_TYPE_CPU           ? "cpu"
                            : type & CL_DEVICE_TYPE_GPU         ? "gpu"
                            : type & CL_DEVICE_TYPE_ACCELERATOR ? "accelerator"
                                                                : "custom");
    REPRO_COPY(facts->platform, repro_query_text(owner, NULL, CL_PLATFORM_NAME));
    REPRO_COPY(facts->platform_vendor, repro_query_text(owner, NULL, CL_PLATFORM_VENDOR));
    REPRO_COPY(facts->platform_version, repro_query_text(owner, NULL, CL_PLATFORM_VERSION));
    REPRO_COPY(facts->name, repro_query_text(owner, target, CL_DEVICE_NAME));
    REPRO_COPY(facts->vendor, repro_query_text(owner, target, CL_DEVICE_VENDOR));
    REPRO_COPY(facts->version, repro_query_text(owner, target, CL_DEVICE_VERSION));
    REPRO_COPY(facts->c_version, repro_query_text(owner, target, CL_DEVICE_OPENCL_C_VERSION));
    REPRO_COPY(facts->c_versions, repro_c_versions(target));
    REPRO_COPY(facts->driver, repro_query_text(owner, target, CL_DRIVER_VERSION));
    REPRO_COPY(facts->library, repro_library_of(owner));
    const char *of_device = repro_query_text(owner, target, CL_DEVICE_EXTENSIONS);
    const char *of_platform = repro_query_text(owner, NULL, CL_PLATFORM_EXTENSIONS);
    REPRO_COPY(facts->extensions, repro_format(" %s %s ", of_device, of_platform));
    if (repro_has_item(facts->extensions, "cl_amd_device_attribute_query")
        || strstr(facts->platform_vendor, "Advanced Micro Devices"))
        REPRO_COPY(facts->board, repro_query_text(owner, target, CL_DEVICE_BOARD_NAME_AMD));
    REPRO_COPY(facts->abilities, repro_format("%s%s", repro_abilities_of(target, type),
                                              repro_extension_abilities_of(target, facts->extensions)));
    facts->work_group_size = repro_query_number(target, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    facts->local_memory = repro_query_number(target, CL_DEVICE_LOCAL_MEM_SIZE);
    facts->allocation = repro_query_number(target, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
}

static int repro_may_ask(cl_uint platform_index)
{
    repro_shared->asking_platform = (int)platform_index + 1;
    return !(repro_shared->left_out >> platform_index & 1);
}

static void repro_list_devices(void)
{
    cl_platform_id platforms[REPRO_MOST_PLATFORMS];
    cl_device_id devices[REPRO_MOST_DEVICES];
    repro_device *facts = repro_zeroed(sizeof *facts);
    repro_text deviceless = {0};
    for (cl_uint at = 0, count = repro_platforms(platforms); at < count; at++) {
        cl_uint device_count = repro_may_ask(at) ? repro_devices_of(platforms[at], devices) : 0;
        if (!device_count && repro_may_ask(at)) {
            const char *name = repro_query_text(platforms[at], NULL, CL_PLATFORM_NAME);
            repro_add_item(&deviceless, "; ", REPRO_PLATFORM_HAS_NO_DEVICE(name));
            repro_add(&deviceless, "%s", repro_same(name, "rusticl") ? REPRO_HOW_TO_ENABLE_RUSTICL : "");
        }
        for (cl_uint index = 0; index < device_count; index++) {
            memset(facts, 0, sizeof *facts);
            facts->platform_index = at;
            facts->index = index;
            repro_describe_device(facts, platforms[at], devices[index]);
            repro_write_file(repro_in_scratch("answer"), "ab", facts, sizeof *facts);
        }
    }
    repro_write_file(repro_in_scratch("deviceless"), "wb", deviceless.bytes, deviceless.size);
}

/* These two look up what the supervisor chose, unless they have already. Either leaves a call's wait begun. */
cl_platform_id *repro_found_platform(void)
{
    static volatile int64_t lock;
    cl_platform_id platforms[REPRO_MOST_PLATFORMS];
    if (*(cl_platform_id volatile *)&platform)
        return &platform;
    repro_lock(&lock);
    if (!platform && repro_shared->device.platform_index >= repro_platforms(platforms))
        repro_give_up("the device %s has gone since it was chosen", repro_shared->device.name);
    platform = platform ? platform : platforms[repro_shared->device.platform_index];
    repro_unlock(&lock);
    return &platform;
}

cl_device_id *repro_found_device(void)
{
    static volatile int64_t lock;
    const repro_device *chosen = &repro_shared->device;
    cl_device_id devices[REPRO_MOST_DEVICES];
    if (*(cl_device_id volatile *)&device)
        return &device;
    repro_lock(&lock);
    if (!device) {
        cl_device_id found = chosen->index < repro_devices_of(FOUND_PLATFORM, devices) ? devices[chosen->index] : NULL;
        if (!found || strncmp(chosen->name, repro_query_text(platform, found, CL_DEVICE_NAME), REPRO_NAME_ROOM - 1)
            || strncmp(chosen->driver, repro_query_text(platform, found, CL_DRIVER_VERSION), REPRO_NAME_ROOM - 1))
            repro_give_up("the device %s has gone since it was chosen", chosen->name);
        if (repro_hooks.prepare_device)
            repro_hooks.prepare_device(found);
        device = found;
    }
    repro_unlock(&lock);
    return &device;
}

/* Adds a list of cl_name_version, each a packed version number and 64 characters. */
static void repro_json_name_versions(repro_text *json, const char *key, repro_text answer)
{
    repro_json(json, key, "[");
    for (size_t item = 0; item + REPRO_NAME_VERSION_SIZE <= answer.size; item += REPRO_NAME_VERSION_SIZE) {
        unsigned version = (unsigned)repro_load_bits(answer.bytes + item, 4);
        repro_json_string(json, NULL,
                          repro_format("%.64s %u.%u.%u", answer.bytes + item + 4, version >> 22,
                                       version >> 12 & 0x3ff, version & 0xfff));
    }
    repro_add(json, "]");
}

/* Adds every query that the platform or device answers, as in clrepro's machine record. */
static void repro_json_answers(repro_text *json, cl_platform_id owner, cl_device_id target)
{
#define REPRO_QUERY(name, answer) {#name, answer, name},
    static const struct {
        const char *name, *answer;
        cl_uint number;
    } queries[] = {REPRO_QUERIES(REPRO_QUERY)};
    repro_json(json, "info", "{");
    for (size_t at = 0; at < REPRO_COUNT(queries); at++) {
        if (!strncmp(queries[at].name, "CL_PLATFORM_", 12) == (target != NULL))
            continue;
        repro_text answer = repro_query(owner, target, queries[at].number);
        size_t size = strstr(queries[at].answer, "long") ? 8 : 4;
        if (answer.bytes && !strcmp(queries[at].answer, "text")) {
            repro_json_string(json, queries[at].name, answer.bytes);
        } else if (answer.bytes && !strcmp(queries[at].answer, "cl_name_version")) {
            repro_json_name_versions(json, queries[at].name, answer);
        } else if (answer.bytes && strchr(queries[at].answer, '[')) {
            repro_json(json, queries[at].name, "[");
            for (size_t item = 0; item + size <= answer.size; item += size)
                repro_json(json, NULL, "%llu", (unsigned long long)repro_load_bits(answer.bytes + item, size));
            repro_add(json, "]");
        } else if (answer.size == size) {
            repro_json(json, queries[at].name, "%llu", (unsigned long long)repro_load_bits(answer.bytes, size));
        }
    }
    repro_add(json, "}");
}

/* Describes the platforms as JSON. It saves after each, in case the next one crashes. */
static void repro_describe_platforms(void)
{
    cl_platform_id platforms[REPRO_MOST_PLATFORMS];
    cl_device_id devices[REPRO_MOST_DEVICES];
    repro_text json = {0};
    for (cl_uint at = 0, count = repro_platforms(platforms); at < count; at++) {
        if (!repro_may_ask(at))
            continue;
        repro_json(&json, NULL, "{");
        const char *library = repro_library_of(platforms[at]);
        repro_json_string(&json, "library", *library ? library : NULL);
        repro_json_answers(&json, platforms[at], NULL);
        repro_json(&json, "devices", "[");
        for (cl_uint index = 0, device_count = repro_devices_of(platforms[at], devices); index < device_count; index++) {
            repro_json(&json, NULL, "{");
            repro_json_answers(&json, platforms[at], devices[index]);
            repro_add(&json, "}");
        }
        repro_add(&json, "]}");
        repro_write_file(repro_in_scratch("answer"), "wb", json.bytes, json.size);
    }
}
