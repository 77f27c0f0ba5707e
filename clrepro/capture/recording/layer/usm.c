/* Follows host and shared USM, which the application reads and writes without any call.
 *
 * Each allocation has a copy. What has changed when a command is given the allocation was written by the host, and
 * what has changed when the last such command ends was written by the device. While a command may be writing, the
 * allocation is never touched, since that would make a GPU's driver move it under the running kernel. */
#include "layer.h"
#include <stdlib.h>
#include <string.h>

enum { WIDEST_TYPE = 128, PAGE = 4096, RESULT_GRAIN = 1 << 16, NO_INDEX = -1 };
#define MOST_RESULT_BYTES ((word)256 << 20) /* from then on, ever fewer of an allocation's results are kept */

struct allocation {
    struct allocation *next;
    word base, size, results;
    char *copy; /* NULL once it is freed */
    int writers;
};

/* An allocation that is an argument of a kernel, or is used by a command buffer. */
struct binding {
    struct binding *next;
    word owner, index;
    struct allocation *allocation;
};

static atomic_flag busy = ATOMIC_FLAG_INIT;
static struct allocation *_Atomic watched;
static struct binding *bindings;
static word result_bytes;

void forget_usm(void) {
    unlock(&busy);
    watched = NULL;
    bindings = NULL;
}

/* New memory is zeroed, or a zero that the host writes could not be told from one that was there by chance. */
void watch_usm(word base, word size) {
    static const char zeros[PAGE];
    struct allocation *added = malloc(sizeof *added);
    char *copy = added ? calloc(size, 1) : NULL;
    if (!copy) {
        free(added);
        note(HOST_WROTE, (word[]){base, size, NOT_KEPT}, 3);
        return;
    }
    for (word at = 0; at < size; at += PAGE) {
        word length = size - at < PAGE ? size - at : PAGE;
        if (memcmp(AT(base + at), zeros, length)) memset(AT(base + at), 0, length);
    }
    lock(&busy);
    *added = (struct allocation){watched, base, size, 0, copy, 0};
    watched = added;
    unlock(&busy);
}

static struct allocation *holding(word address) {
    struct allocation *found = watched;
    while (found && address - found->base >= found->size) found = found->next;
    return found;
}

/* Removes the bindings of an allocation, those of an owner, or with an index only one of them. */
static void remove_bindings(const struct allocation *allocation, word owner, word index) {
    for (struct binding **link = &bindings, *binding; (binding = *link);) {
        int is_owned = binding->owner == owner && (index == (word)NO_INDEX || binding->index == index);
        if (is_owned || binding->allocation == allocation) {
            *link = binding->next;
            free(binding);
        } else {
            link = &binding->next;
        }
    }
}

static void add_binding(struct allocation *allocation, word owner, word index) {
    for (struct binding *binding = bindings; binding; binding = binding->next)
        if (binding->allocation == allocation && binding->owner == owner && binding->index == index) return;
    struct binding *added = allocation ? malloc(sizeof *added) : NULL;
    if (!added) return;
    *added = (struct binding){bindings, owner, index, allocation};
    bindings = added;
}

void unwatch_usm(word base) {
    lock(&busy);
    struct allocation *found = holding(base), *previous = watched;
    if (found && found->base == base) {
        while (previous != found && previous->next != found) previous = previous->next;
        if (previous == found) watched = found->next;
        else previous->next = found->next;
        remove_bindings(found, 0, 0);
        free(found->copy);
        found->copy = NULL;
        if (!found->writers) free(found);
    }
    unlock(&busy);
}

/* After a call that succeeded, notes which allocations a kernel or a command buffer now has. */
void bind_usm(const struct call *call) {
    if (!watched) return;
    word kernel = field(call, KERNEL), recording = field(call, RECORDING);
    enum role role = call->function->role;
    lock(&busy);
    if (role == SETS_ADDRESS) {
        remove_bindings(NULL, kernel, call->arguments[1]);
        add_binding(holding(call->arguments[2]), kernel, call->arguments[1]);
    } else {
        word heir = role == RECORDS ? recording : call->result;
        if (role == MAKES_USER) remove_bindings(NULL, heir, (word)NO_INDEX); /* those of an earlier object at its address */
        for (struct binding *binding = kernel ? bindings : NULL; binding; binding = binding->next)
            if (binding->owner == kernel) add_binding(binding->allocation, heir, role == RECORDS ? 0 : binding->index);
        add_binding(holding(field(call, POINTER)), heir, 0);
        add_binding(holding(field(call, SOURCE)), heir, 0);
    }
    unlock(&busy);
}

static int is_same(const struct allocation *allocation, word start, word grain) {
    word rest = allocation->size - start;
    return !memcmp(AT(allocation->base + start), allocation->copy + start, rest < grain ? rest : grain);
}

/* Notes the range from the first changed grain to the last. */
static void note_change(struct allocation *allocation, unsigned kind, word grain) {
    word start = 0, size = allocation->size, last = (size - 1) / grain * grain;
    if (!is_readable(AT(allocation->base), size) || is_same(allocation, 0, size)) return;
    while (start < last && is_same(allocation, start, grain)) start += grain;
    while (last > start && is_same(allocation, last, grain)) last -= grain;
    size = (last + grain < size ? last + grain : size) - start;
    memcpy(allocation->copy + start, AT(allocation->base + start), size);
    if (kind == DEVICE_WROTE) {
        word count = ++allocation->results;
        if (result_bytes > MOST_RESULT_BYTES && count & (count - 1)) return;
        result_bytes += size;
    }
    note(kind, (word[]){allocation->base + start, size, keep(allocation->copy + start, size)}, 3);
}

static void use(struct call *call, struct allocation *allocation, int writes) {
    if (!allocation) return;
    if (!allocation->writers) note_change(allocation, HOST_WROTE, WIDEST_TYPE);
    void *grown = writes ? realloc(call->written, (call->written_count + 1) * sizeof *call->written) : NULL;
    if (!grown) return;
    call->written = grown;
    call->written[call->written_count++] = allocation;
    allocation->writers++;
}

/* Before a call, notes what the host has left in the allocations that it uses, and lists those it may write. */
void begin_usm_use(struct call *call) {
    enum role role = call->function->role;
    if (!watched || role == RECORDS) return;
    word owner = role != LAUNCHES ? 0 : field(call, RECORDING) ? field(call, RECORDING) : field(call, KERNEL);
    lock(&busy);
    for (struct binding *binding = owner ? bindings : NULL; binding; binding = binding->next)
        if (binding->owner == owner) use(call, binding->allocation, 1);
    use(call, holding(field(call, SOURCE)), 0);
    use(call, holding(field(call, POINTER)), role == RECEIVES || role == COPIES_SVM || role == FILLS);
    unlock(&busy);
}

/* A command that may have written the allocation is over, or was refused. */
void end_usm_use(struct allocation *allocation) {
    lock(&busy);
    if (!--allocation->writers && allocation->copy) note_change(allocation, DEVICE_WROTE, RESULT_GRAIN);
    if (!allocation->writers && !allocation->copy) free(allocation);
    unlock(&busy);
}
