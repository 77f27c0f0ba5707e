/* Appends to this process's journal. The file is mapped, so what is written outlives a crash or a kill. */
#include "layer.h"
#include <stdlib.h>
#include <string.h>

#define MAGIC 0x316C616E72756F6A /* "journal1" */
#define MOST_BYTES ((word)16 << 30)
#define MOST_IN_A_BLOB ((word)4 << 30)
enum { GRANULE = 1 << 16, FIRST_SEGMENT = 1 << 18, LARGEST_SEGMENT = 1 << 24, REMEMBERED = 1 << 14, SMALL = 256 };
enum { UNOPENED, OPEN, CLOSED };

static atomic_flag busy = ATOMIC_FLAG_INIT;
static atomic_int state;
static atomic_uint threads;
static _Thread_local unsigned this_thread;
static struct header *header;
static char *cursor;
static word end, mapped;

/* Blobs seen lately. Small ones have a table of their own, so that they cannot push out large ones. */
static struct known { word hash, position; const word *blob; } known[2][REMEMBERED];

unsigned thread_number(void) { return this_thread ? this_thread : (this_thread = threads++ % 0xFFFF + 1); }
word journal_end(void) { return __atomic_load_n(&header->end, __ATOMIC_ACQUIRE); }

static word head(unsigned kind, word words) { return kind | (word)thread_number() << 16 | words << 32; }

static void publish(word words) {
    cursor += 8 * words;
    end += 8 * words;
    __atomic_store_n(&header->end, end, __ATOMIC_RELEASE);
}

/* The recorder has a size limit of its own. A last segment may go past it, so that none of the room is lost. */
static word most_bytes(void) {
    const char *limit = getenv("CLREPRO_JOURNAL_BYTES");
    return limit ? strtoull(limit, NULL, 10) + LARGEST_SEGMENT : MOST_BYTES;
}

/* Segments stay mapped: a record is completed long after it was begun. */
static word *room_for(word words) {
    if (state != OPEN) return NULL;
    if (8 * words > mapped - end) {
        word size = mapped < LARGEST_SEGMENT ? mapped : LARGEST_SEGMENT;
        if (size < 8 * words) size = (8 * words + GRANULE - 1) / GRANULE * GRANULE;
        char *segment = mapped + size <= most_bytes() ? map_journal(mapped, size) : NULL;
        if (!segment) {
            header->trouble = 1;
            state = CLOSED;
            return NULL;
        }
        if (end < mapped) {
            *(word *)cursor = head(PADDING, (mapped - end) / 8);
            publish((mapped - end) / 8);
        }
        cursor = segment;
        mapped += size;
    }
    return (word *)cursor;
}

static void start_afresh(void) {
    if (state == UNOPENED) return;
    unlock(&busy);
    state = UNOPENED;
    header = NULL;
    memset(known, 0, sizeof known);
    forget_memory();
    forget_devices();
}

struct header *journal(void) {
    static int watches_forks;
    if (state == UNOPENED) {
        lock(&busy);
        int opens = state == UNOPENED;
        if (opens) {
            if (!watches_forks++) on_fork(start_afresh);
            if ((header = map_journal(0, FIRST_SEGMENT))) {
                mapped = FIRST_SEGMENT;
                end = sizeof *header;
                cursor = (char *)(header + 1);
                *header = (struct header){.magic = MAGIC, .end = end, .process = process_id(), .began = now_ms()};
            }
            state = header ? OPEN : CLOSED;
        }
        unlock(&busy);
        for (const char *const *name = driver_switches; opens && *name; name++)
            if (getenv(*name)) note(SWITCH, (word[]){keep_text(*name), keep_text(getenv(*name))}, 2);
        if (opens && header) start_companion();
    }
    return state == OPEN ? header : NULL;
}

__attribute__((destructor)) static void note_exit(void) {
    if (header) header->exiting_thread = thread_number();
}

static word stir(word hash, word more) {
    hash = (hash ^ more) * 0x9E3779B97F4A7C15;
    return hash ^ hash >> 29;
}

static word hash_of(const char *bytes, size_t size) {
    word lanes[4] = {size, 1, 2, 3}, block[4];
    for (; size >= sizeof block; size -= sizeof block, bytes += sizeof block) {
        memcpy(block, bytes, sizeof block);
        for (int lane = 0; lane < 4; lane++) lanes[lane] = stir(lanes[lane], block[lane]);
    }
    memset(block, 0, sizeof block);
    memcpy(block, bytes, size);
    word hash = 0;
    for (int lane = 0; lane < 4; lane++) hash = stir(stir(hash, lanes[lane]), block[lane]);
    return hash;
}

/* The position of a blob with these bytes. */
word keep(const void *start, size_t size) {
    if (!start) return 0;
    if (size > MOST_IN_A_BLOB || !is_readable(start, size)) return NOT_KEPT;
    word hash = hash_of(start, size), words = 2 + (size + 7) / 8;
    struct known *place = &known[size > SMALL][hash % REMEMBERED];
    lock(&busy);
    struct known seen = *place;
    unlock(&busy);
    if (seen.blob && seen.hash == hash && seen.blob[1] == size && memcmp(seen.blob + 2, start, size) == 0)
        return seen.position;

    lock(&busy);
    word *blob = room_for(words), position = end;
    if (blob) {
        blob[0] = head(STORED, words);
        blob[1] = size;
        publish(words);
    }
    unlock(&busy);
    if (!blob) return NOT_KEPT;
    memcpy(blob + 2, start, size);
    lock(&busy);
    *place = (struct known){hash, position, blob};
    unlock(&busy);
    return position;
}

word keep_text(const char *text) { return text ? keep(text, strlen(text)) : 0; }

struct record *append(unsigned kind, const word *arguments, unsigned count, word payload) {
    word words = sizeof(struct record) / 8 + count;
    lock(&busy);
    struct record *record = (struct record *)room_for(words);
    if (record) {
        record->head = head(kind, words);
        record->payload = payload;
        memcpy(record->arguments, arguments, 8 * count);
        publish(words);
    }
    unlock(&busy);
    return record;
}

void note(unsigned kind, const word *arguments, unsigned count) {
    struct record *record = append(kind, arguments, count, 0);
    if (record) record->returned = journal_end();
}
