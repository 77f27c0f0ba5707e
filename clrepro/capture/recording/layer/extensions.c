/* Stands between the application and each extension function whose address it has asked for. */
#define _GNU_SOURCE
#include "layer.h"
#include <stdlib.h>
#include <string.h>

enum { EXTENSIONS = 128, MOST_DEVICES = 64, GET_DEVICE_IDS = 2, GET_DEVICE_INFO = 3, EXTENSIONS_WITH_VERSION = 0x1060 };

static struct relay {
    void *function;
    char *name;
    const struct extension_function *known; /* NULL if the table has no prototype for it */
    word platform;
    _Atomic uint32_t revision; /* 0 until it has been asked for */
    void *next[SLOTS + 1];     /* the functions beneath the layer, and last the one that takes the call */
} *extensions[EXTENSIONS];

static uint32_t revision_of(const struct relay *relay) {
    struct { uint32_t version; char name[64]; } listed[256];
    word devices[MOST_DEVICES], size = 0;
    uint32_t count = 0;
    ASK(relay->next, GET_DEVICE_IDS, relay->platform, 0xFFFFFFFF, MOST_DEVICES, WORD(devices), WORD(&count));
    for (uint32_t device = 0; device < count && device < MOST_DEVICES; device++) {
        if (ASK(relay->next, GET_DEVICE_INFO, devices[device], EXTENSIONS_WITH_VERSION, sizeof listed, WORD(listed),
                WORD(&size)))
            continue;
        for (word at = 0; at < size / sizeof *listed; at++)
            if (!strncmp(listed[at].name, relay->known->extension, sizeof listed->name)) return listed[at].version;
    }
    return 0;
}

/* The journal holds each call in its latest form. This makes it in the older one, which the driver has. */
static _Thread_local const struct relay *older;
static word call_older(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k,
                       word l, word m, word n, word o, word p) {
    word arguments[MOST_ARGUMENTS] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p};
    int added = older->known->added;
    memmove(arguments + added - 1, arguments + added, (size_t)(MOST_ARGUMENTS - added) * sizeof(word));
    return forward(older->function, arguments);
}

static word pass_on(struct relay *relay, word *arguments) {
    const struct extension_function *known = relay->known;
    if (known && known->added && !relay->revision) {
        uint32_t revision = revision_of(relay);
        if (revision < known->since) relay->next[SLOTS] = (void *)call_older;
        relay->revision = revision;
    }
    if (!known || (known->added && !relay->revision)) return intercept_foreign(relay->name, relay->function, arguments);
    if (known->added && relay->revision < known->since) {
        memmove(arguments + known->added, arguments + known->added - 1,
                (size_t)(MOST_ARGUMENTS - known->added) * sizeof(word));
        arguments[known->added - 1] = 0;
        older = relay;
    }
    for (int at = 0; at < known->about->arity; at++)
        if (known->narrow >> at & 1) arguments[at] = (uint32_t)arguments[at];
    return intercept(known->about, relay->next, arguments);
}

#define RELAY(n)                                                                                          \
    static word relay_##n(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, \
                          word k, word l, word m, word o, word p, word q) {                               \
        return pass_on(extensions[n], (word[]){a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q});          \
    }
#define ADDRESS(n) (void *)relay_##n,
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
                         EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_IN_OCTAL(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)
EACH_IN_OCTAL(RELAY)
static void *const relays[EXTENSIONS] = {EACH_IN_OCTAL(ADDRESS)};

static struct relay *new_relay(const struct call *look_up, const char *name) {
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay) return NULL;
    memcpy(relay->next, look_up->next, SLOTS * sizeof(void *));
    relay->function = relay->next[SLOTS] = AT(look_up->result);
    relay->name = strdup(name);
    relay->platform = look_up->function->arity > 1 ? look_up->arguments[0] : 0;
    for (const struct extension_function *known = extension_functions; known->about; known++)
        if (!strcmp(known->about->name, name)) relay->known = known;
    return relay;
}

/* Returns an address that records each call of the function which was looked up, and then goes on to it. */
void *watch_extension(const struct call *look_up) {
    static atomic_flag busy = ATOMIC_FLAG_INIT;
    const char *name = AT(look_up->arguments[look_up->function->arity - 1]);
    void *function = AT(look_up->result);
    if (strncmp(name, "clGet", 5) == 0 || strncmp(name, "clIcd", 5) == 0) return function; /* only questions */
    lock(&busy);
    int at = 0;
    while (at < EXTENSIONS && extensions[at] && (extensions[at]->function != function || strcmp(extensions[at]->name, name)))
        at++;
    if (at < EXTENSIONS && !extensions[at]) extensions[at] = new_relay(look_up, name);
    unlock(&busy);
    if (at < EXTENSIONS && extensions[at]) return relays[at];
    if (journal()) note(FOREIGN, (word[]){keep_text(name), 0}, 2); /* unwatched: assume a use */
    return function;
}
