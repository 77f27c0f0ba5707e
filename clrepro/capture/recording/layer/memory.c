/* Copies the data that passes between the application and the driver.
 *
 * A read that does not block is copied once its event is complete. That is looked at, never waited for,
 * whenever the application may itself have learnt of it, and so before it can reuse the memory. */
#include "layer.h"
#include <stdlib.h>
#include <string.h>

enum { GET_MEM_INFO = 20, GET_IMAGE_INFO = 21, GET_EVENT_INFO = 42, RETAIN_EVENT = 43, RELEASE_EVENT = 44 };
enum { MEM_TYPE = 0x1100, ELEMENT_SIZE = 0x1111, EXECUTION_STATUS = 0x11D3, MAP_WRITE = 2, MAP_INVALIDATE = 4 };
enum { IMAGE_2D = 0x10F1, IMAGE_3D, IMAGE_2D_ARRAY, IMAGE_1D, IMAGE_1D_ARRAY };

/* Rows of host memory. */
struct area {
    word base, offset, width, rows, slices, row_pitch, slice_pitch;
    int is_packed; /* kept without its padding, which the driver chose */
};

/* A mapping, or an allocation of SVM or USM. */
struct span {
    struct span *next;
    struct area area;
    word flags;
    struct record *record;
};

enum { AWAITED, BEING_COPIED, SETTLED };
struct read {
    struct read *next;
    struct area area;
    struct record *record;
    dispatch driver;
    word event;
    atomic_int state;
    int users;
    struct allocation *written; /* if it is no read, but a command that may write this USM */
};

static atomic_flag busy = ATOMIC_FLAG_INIT;
static struct span *mappings, *allocations;
static struct read *_Atomic reads;

void forget_memory(void) {
    unlock(&busy);
    mappings = allocations = NULL;
    reads = NULL;
    forget_usm();
}

static void add_span(struct span **list, struct span span) {
    struct span *added = malloc(sizeof span);
    if (!added) return;
    lock(&busy);
    span.next = *list;
    *added = span;
    *list = added;
    unlock(&busy);
}

static struct span take_span(struct span **link, word start) {
    lock(&busy);
    while (*link && (*link)->area.base != start) link = &(*link)->next;
    struct span *found = *link, taken = {0};
    if (found) *link = (taken = *found).next;
    unlock(&busy);
    free(found);
    return taken;
}

static int is_svm(word address) {
    lock(&busy);
    struct span *span = allocations;
    while (span && address - span->area.base >= span->area.width) span = span->next;
    unlock(&busy);
    return span != NULL;
}

static struct area bytes_at(word start, word size) { return (struct area){start, 0, size, 1, 1, size, size, 0}; }

static word ask_number(const struct call *call, int slot, word object, word name, size_t size) {
    word answer = 0;
    ASK(call->next, slot, object, name, size, WORD(&answer), 0);
    return answer;
}

static struct area area_of(const struct call *call, word image, const word *region, word row_pitch,
                           word slice_pitch) {
    struct area area = {field(call, POINTER), 0, region[0], region[1], region[2], row_pitch, slice_pitch, 0};
    if (image) {
        area.width *= ask_number(call, GET_IMAGE_INFO, image, ELEMENT_SIZE, 8);
        if (slice_pitch && ask_number(call, GET_MEM_INFO, image, MEM_TYPE, 4) == IMAGE_1D_ARRAY)
            area.row_pitch = slice_pitch;
    }
    if (!area.row_pitch) area.row_pitch = area.width;
    if (!area.slice_pitch) area.slice_pitch = area.row_pitch * area.rows;
    const word *origin = AT(field(call, ORIGIN));
    if (origin) area.offset = origin[0] + origin[1] * area.row_pitch + origin[2] * area.slice_pitch;
    return area;
}

static struct area transferred(const struct call *call) {
    const word *region = AT(field(call, REGION));
    if (!region) return bytes_at(field(call, POINTER), field(call, BYTES));
    return area_of(call, field(call, IMAGE), region, field(call, ROW_PITCH), field(call, SLICE_PITCH));
}

static struct area mapped(const struct call *call) {
    const word *region = AT(field(call, REGION));
    const word *row_pitch = AT(field(call, ROW_PITCH)), *slice_pitch = AT(field(call, SLICE_PITCH));
    if (!region) return bytes_at(call->function->returns_code ? field(call, POINTER) : call->result, field(call, BYTES));
    struct area area =
        area_of(call, field(call, IMAGE), region, row_pitch ? *row_pitch : 0, slice_pitch ? *slice_pitch : 0);
    area.base = call->result;
    area.is_packed = 1;
    return area;
}

static struct area initial_pixels(const struct call *call) {
    const word *described = AT(field(call, DESCRIPTION)); /* type, width, height, depth, layers, pitches */
    if (!described) {
        word region[] = {field(call, WIDTH), field(call, HEIGHT), field(call, DEPTH) ? field(call, DEPTH) : 1};
        return area_of(call, call->result, region, field(call, ROW_PITCH), field(call, SLICE_PITCH));
    }
    uint32_t type = (uint32_t)described[0];
    word region[] = {described[1], 1, 1};
    if (type == IMAGE_2D || type == IMAGE_3D || type == IMAGE_2D_ARRAY) region[1] = described[2];
    if (type == IMAGE_1D_ARRAY) region[1] = described[4];
    if (type == IMAGE_3D || type == IMAGE_2D_ARRAY) region[2] = described[type == IMAGE_3D ? 3 : 4];
    return area_of(call, call->result, region, described[5], described[6]);
}

/* What lies between the rows is the application's own business, and is kept as zeros. */
static word keep_area(struct area area) {
    if (!area.base) return 0;
    double extent = (double)area.offset + (double)area.width + ((double)area.rows - 1) * (double)area.row_pitch +
                    ((double)area.slices - 1) * (double)area.slice_pitch;
    if (!area.width || !area.rows || !area.slices || extent > 0x1p32) return NOT_KEPT;
    size_t size = (size_t)extent, packed = area.width * area.rows * area.slices, kept = area.is_packed ? packed : size;
    if (size == packed && !area.offset) return keep(AT(area.base), size);
    char *copy = is_readable(AT(area.base + area.offset), size - area.offset) ? calloc(kept, 1) : NULL;
    if (!copy) return NOT_KEPT;
    for (word row = 0; row < area.rows * area.slices; row++) {
        word at = area.offset + row % area.rows * area.row_pitch + row / area.rows * area.slice_pitch;
        memcpy(copy + (area.is_packed ? row * area.width : at), AT(area.base + at), area.width);
    }
    word position = keep(copy, kept);
    free(copy);
    return position;
}

static void copy_now(struct record *record, struct area area) {
    record->payload = keep_area(area);
    record->taken = journal_end();
}

/* Returns only when the copy is whole, whichever thread makes it. */
static void settle(struct read *read, int succeeded) {
    if (atomic_compare_exchange_strong(&read->state, &(int){AWAITED}, BEING_COPIED)) {
        if (read->written) end_usm_use(read->written);
        else if (succeeded) copy_now(read->record, read->area);
        read->state = SETTLED;
    }
    while (read->state != SETTLED) give_way();
}

/* Visits each read without holding the lock, which a driver's callback may be waiting for. */
static void each_read(void (*visit)(struct read *, word), word key) {
    struct read *unused = NULL, *previous = NULL;
    lock(&busy);
    for (struct read *read = reads; read; read = read->next) {
        read->users++;
        unlock(&busy);
        visit(read, key);
        lock(&busy);
        read->users--;
    }
    for (struct read *read = in_callback ? NULL : reads, *next; read; read = next) {
        next = read->next;
        if (read->state != SETTLED || read->users) {
            previous = read;
            continue;
        }
        if (previous) previous->next = next;
        else reads = next;
        read->next = unused;
        unused = read;
    }
    unlock(&busy);
    for (struct read *next; unused; unused = next) {
        next = unused->next;
        ASK(unused->driver, RELEASE_EVENT, unused->event);
        free(unused);
    }
}

static void if_finished(struct read *read, word unused) {
    (void)unused;
    int32_t status = 1;
    ASK(read->driver, GET_EVENT_INFO, read->event, EXECUTION_STATUS, sizeof status, WORD(&status), 0);
    if (status <= 0) settle(read, status == 0);
}

static void if_its_event(struct read *read, word event) {
    if (read->event == event) settle(read, 1);
}

static void abandon_if_its_record(struct read *read, word record) {
    if (WORD(read->record) == record && !read->written) settle(read, 0);
}

/* A driver may hold its own locks while it calls back, so nothing is asked of it from there. */
void settle_reads(void) {
    if (reads && !in_callback) each_read(if_finished, 0);
}

void settle_read_of(word event) { each_read(if_its_event, event); }

static void await_command(struct call *call, struct area area, struct allocation *written) {
    struct read *read = malloc(sizeof *read);
    if (!read) return;
    word event = *(word *)AT(field(call, EVENT));
    ASK(call->next, RETAIN_EVENT, event);
    lock(&busy);
    *read = (struct read){reads, area, call->record, call->next, event, AWAITED, 0, written};
    reads = read;
    unlock(&busy);
}

static void receive(struct call *call, struct area area) {
    if (field(call, BLOCKING)) copy_now(call->record, area);
    else await_command(call, area, NULL);
}

static void hand_on_written(struct call *call, int is_over) {
    for (word at = 0; at < call->written_count; at++) {
        if (is_over) end_usm_use(call->written[at]);
        else await_command(call, (struct area){0}, call->written[at]);
    }
    free(call->written);
}

void note_refusal(struct call *call) { hand_on_written(call, 1); }

static int receives(const struct call *call) {
    switch (call->function->role) {
    case RECEIVES: return 1;
    case MAPS: return !(field(call, FLAGS) & MAP_INVALIDATE);
    case COPIES_SVM: return is_svm(call->arguments[3]) && !is_svm(field(call, POINTER));
    default: return 0;
    }
}

static void forget_allocation(word base) {
    take_span(&allocations, base);
    unwatch_usm(base);
}

void keep_sent(struct call *call) {
    enum role role = call->function->role;
    if (role == SENDS && !is_svm(field(call, POINTER))) call->payload = keep_area(transferred(call));
    if (role == COPIES_SVM && !is_svm(call->arguments[3]))
        call->payload = keep(AT(call->arguments[3]), field(call, BYTES));
    if (role == UNMAPS) {
        struct span mapping = take_span(&mappings, field(call, POINTER));
        if (reads) each_read(abandon_if_its_record, WORD(mapping.record));
        if (mapping.flags & (MAP_WRITE | MAP_INVALIDATE)) call->payload = keep_area(mapping.area);
    }
    if (role == FREES_SVM && !call->function->fields[EVENT]) forget_allocation(call->arguments[1]);
    else if (role == FREES_SVM && call->arguments[2])
        for (word at = 0; at < call->arguments[1]; at++) forget_allocation(((word *)AT(call->arguments[2]))[at]);
    begin_usm_use(call);
    if ((receives(call) || call->written) && !field(call, BLOCKING) && !field(call, EVENT))
        call->arguments[call->function->fields[EVENT] - 1] = WORD(&call->own_event);
}

/* After a call that succeeded. */
void keep_received(struct call *call) {
    enum role role = call->function->role;
    if ((role == ALLOCATES_SVM || role == ALLOCATES_HOST_USM) && call->result)
        add_span(&allocations, (struct span){.area = bytes_at(call->result, field(call, BYTES))});
    if (role == ALLOCATES_HOST_USM && call->result) watch_usm(call->result, field(call, BYTES));
    if (role == SETS_ADDRESS || role == RECORDS || role == MAKES_USER) bind_usm(call);
    if (role == CREATES_IMAGE && field(call, POINTER)) call->record->payload = keep_area(initial_pixels(call));
    if (role == MAPS) {
        struct area area = mapped(call);
        add_span(&mappings, (struct span){NULL, area, field(call, FLAGS), call->record});
        if (receives(call)) receive(call, area);
    } else if (receives(call)) {
        receive(call, transferred(call));
    }
    if (call->written) hand_on_written(call, field(call, BLOCKING) != 0);
    if (call->own_event) ASK(call->next, RELEASE_EVENT, call->own_event);
}
