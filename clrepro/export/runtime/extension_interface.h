/* ---- Extension functions. Each has its latest prototype, and passes the call on in the driver's own form. ---- */

typedef struct {
    const char *name, *extension;
    volatile cl_uint revision; /* as a cl_version, or 0 until it is known */
    void (*volatile address)(void);
} repro_extension_function;

/* These two end the run as skipped if the driver lacks the function, or could not be given the properties. */
void repro_look_up(repro_extension_function *function);
int repro_is_older(repro_extension_function *function, cl_uint revision, const cl_ulong *properties);

/* Copies a list to where an unreadable page begins, so that a driver which reads past it crashes every time. */
const void *repro_at_page_end(const void *list, size_t size);
