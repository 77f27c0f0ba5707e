/* The ways in: as a layer of up to two loaders, and as a stand-in for one. */
#define _GNU_SOURCE
#include "layer.h"
#include <string.h>

enum { INVALID_VALUE = -30, INVALID_OPERATION = -59, LAYER_API_VERSION = 0x4240 };

static void *beneath[ROUTES][SLOTS];
static atomic_int loaders, has_loader;

static dispatch table_for(int route) {
    if (route == 0 && !has_loader) {
        for (int slot = 0; slot < SLOTS; slot++)
            if (slot_names[slot]) beneath[0][slot] = loader_function(slot_names[slot]);
        has_loader = 1;
    }
    return beneath[route];
}

word enter(const struct function *function, int route, word *arguments) {
    dispatch next = table_for(route);
    if (!next[function->slot]) { /* the real loader is older than the application */
        int last = function->arity - 1;
        if (last >= 0 && function->parameters[last].encoding == STATUS && arguments[last])
            *(int32_t *)AT(arguments[last]) = INVALID_OPERATION;
        return function->returns_code ? (word)INVALID_OPERATION : 0;
    }
    return intercept(function, next, arguments);
}

word enter_foreign(const char *name, int slot, int route, word *arguments) {
    void *function = table_for(route)[slot];
    return function ? intercept_foreign(name, function, arguments) : (word)INVALID_OPERATION;
}

EXPORT int32_t clGetLayerInfo(uint32_t name, size_t size, void *value, size_t *size_ret) {
    const uint32_t version = 100;
    if (name != LAYER_API_VERSION || (value && size < sizeof version)) return INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size_ret) *size_ret = sizeof version;
    return 0;
}

EXPORT int32_t clInitLayer(uint32_t count, dispatch target, uint32_t *count_ret, dispatch *table_ret) {
    if (!target || !count_ret || !table_ret) return INVALID_VALUE;
    if (is_behind_stand_in()) return INVALID_OPERATION; /* or each call would be recorded twice */
    int route = ++loaders;
    if (route >= ROUTES) return INVALID_OPERATION;
    *count_ret = count < SLOTS ? count : SLOTS;
    memcpy(beneath[route], target, *count_ret * sizeof(void *));
    *table_ret = layer_tables[route - 1];
    return 0;
}

/* Newer loaders pass over a layer that lacks these two. */
EXPORT int32_t clInitLayerWithProperties(uint32_t count, dispatch target, uint32_t *count_ret,
                                         dispatch *table_ret, const word *properties) {
    (void)properties;
    return clInitLayer(count, target, count_ret, table_ret);
}

EXPORT int32_t clDeinitLayer(void) { return 0; }
