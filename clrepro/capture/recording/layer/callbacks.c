/* Notes when each of the application's callbacks begins and ends, and so which calls it makes. */
#include "layer.h"
#include <stdlib.h>

_Thread_local int in_callback;

/* It is never freed, since a faulty driver may call back twice. */
struct listener { word function, data, number; };

static struct record *begin_callback(const struct listener *listener, int32_t status) {
    struct record *record = journal() ? append(CALLED_BACK, &listener->number, 1, 0) : NULL;
    if (record) record->code = (word)(int64_t)status;
    return record;
}

static void end_callback(struct record *record) {
    if (record) record->returned = journal_end();
}

static void on_event(word event, int32_t status, const struct listener *listener) {
    in_callback++;
    if (status == 0 && journal()) settle_read_of(event); /* the callback may reuse the memory */
    struct record *record = begin_callback(listener, status);
    ((void (*)(word, int32_t, word))AT(listener->function))(event, status, listener->data);
    end_callback(record);
    in_callback--;
}

static void on_destruction(word object, const struct listener *listener) {
    in_callback++;
    struct record *record = begin_callback(listener, 0);
    ((void (*)(word, word))AT(listener->function))(object, listener->data);
    end_callback(record);
    in_callback--;
}

/* The function and its data are the last two arguments. Only an event's callback has a status before them. */
void watch_callback(struct call *call) {
    static _Atomic word listeners;
    word *given = call->arguments + call->function->arity - 2;
    struct listener *listener = given[0] ? malloc(sizeof *listener) : NULL;
    if (!listener) return;
    *listener = (struct listener){given[0], given[1], ++listeners};
    call->record->taken = listener->number;
    given[0] = call->function->arity == 4 ? WORD(on_event) : WORD(on_destruction);
    given[1] = WORD(listener);
}
