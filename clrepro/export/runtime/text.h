/* ---- Text and files ---- */

#define REPRO_COUNT(array) (sizeof(array) / sizeof *(array))

enum { REPRO_BAD_USAGE = 2, REPRO_OWN_FAULT = 70 };

/* Ends the program, or in a worker the attempt, for a cause that says nothing about the driver. */
static void repro_give_up(const char *format, ...);
static FILE *repro_open(const char *path, const char *mode);
static void repro_print(FILE *stream, const char *text);

/* Growing bytes, which start as {0}. Once anything has been added, a zero byte follows them. */
typedef struct {
    char *bytes;
    size_t size, room;
} repro_text;

/* Each of these returns the earlier value of a volatile int64_t. */
#ifdef _MSC_VER
#include <intrin.h>
#define repro_atomic_add _InterlockedExchangeAdd64
#define repro_atomic_exchange _InterlockedExchange64
#else
#define repro_atomic_add(target, value) __atomic_fetch_add(target, value, __ATOMIC_SEQ_CST)
#define repro_atomic_exchange(target, value) __atomic_exchange_n(target, value, __ATOMIC_SEQ_CST)
#endif

/* What a block takes of the heap, with the heap's own word or two beside it. */
#if defined(_WIN32)
#include <malloc.h>
#define repro_block_bytes(block) (int64_t)((_msize(block) + 23) / 16 * 16)
#elif defined(__linux__)
#include <malloc.h>
#define repro_block_bytes(block) (int64_t)(malloc_usable_size(block) + 8)
#else
#define repro_block_bytes(block) 0
#endif

static volatile int64_t repro_own_bytes; /* which must not count as a driver's leak */

static void *repro_resize(void *old, size_t size)
{
    int64_t old_bytes = old ? repro_block_bytes(old) : 0;
    void *resized = realloc(old, size ? size : 1);
    if (!resized)
        repro_give_up("there is not enough memory for %llu more bytes", (unsigned long long)size);
    repro_atomic_add(&repro_own_bytes, repro_block_bytes(resized) - old_bytes);
    return resized;
}

/* Whatever a worker frees in the rounds of a loop goes through this. */
static void repro_free(void *block)
{
    repro_atomic_add(&repro_own_bytes, block ? -repro_block_bytes(block) : 0);
    free(block);
}

static void *repro_zeroed(size_t size)
{
    return memset(repro_resize(NULL, size), 0, size);
}

static void *repro_duplicate(const void *original, size_t size)
{
    return memcpy(repro_resize(NULL, size), original, size);
}

/* Makes room for more bytes, and returns where they go. */
static char *repro_extend(repro_text *text, size_t size)
{
    if (text->size + size >= text->room) {
        text->room = text->size * 2 + size + 1;
        text->bytes = repro_resize(text->bytes, text->room);
    }
    text->size += size;
    text->bytes[text->size] = 0;
    return text->bytes + text->size - size;
}

static void repro_add_bytes(repro_text *text, const void *bytes, size_t size)
{
    char *end = repro_extend(text, size);
    if (size)
        memcpy(end, bytes, size);
}

static void repro_add_arguments(repro_text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    vsnprintf(repro_extend(text, size), size + 1, format, arguments);
}

static void repro_add(repro_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    repro_add_arguments(text, format, arguments);
    va_end(arguments);
}

/* Returns a new string. The program is short-lived, so small strings are never freed. */
static char *repro_format(const char *format, ...)
{
    repro_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    repro_add_arguments(&text, format, arguments);
    va_end(arguments);
    return text.bytes;
}

static int repro_same(const char *one, const char *other)
{
    return one && other && !strcmp(one, other);
}

/* Returns whether a list of strings, which ends with NULL or is NULL itself, has the item. */
static int repro_listed(const char *const *list, const char *item)
{
    for (; list && *list; list++)
        if (repro_same(*list, item))
            return 1;
    return 0;
}

static const char *repro_find(const char *bytes, size_t size, const char *part, size_t part_size)
{
    for (size_t at = 0; bytes && at + part_size <= size; at++)
        if (!part_size || (bytes[at] == *part && !memcmp(bytes + at, part, part_size)))
            return bytes + at;
    return NULL;
}

static void repro_replace(repro_text *text, const char *old, const char *replacement)
{
    repro_text changed = {0};
    size_t copied = 0;
    if (!text->size || !old || !*old)
        return;
    for (const char *at; (at = repro_find(text->bytes + copied, text->size - copied, old, strlen(old))) != NULL;) {
        repro_add_bytes(&changed, text->bytes + copied, (size_t)(at - text->bytes) - copied);
        repro_add_bytes(&changed, replacement, strlen(replacement));
        copied = (size_t)(at - text->bytes) + strlen(old);
    }
    repro_add_bytes(&changed, text->bytes + copied, text->size - copied);
    repro_free(text->bytes);
    *text = changed;
}

static char *repro_replaced(const char *string, const char *old, const char *replacement)
{
    repro_text text = {0};
    repro_add(&text, "%s", string);
    repro_replace(&text, old, replacement);
    return text.bytes;
}

static char *repro_trim(char *text)
{
    size_t size = strlen(text);
    while (size && strchr(" \t\r\n\v\f", text[size - 1]))
        text[--size] = 0;
    return text + strspn(text, " \t\r\n\v\f");
}

static char *repro_lowered(const char *text)
{
    char *lowered = repro_format("%s", text);
    for (char *at = lowered; *at; at++)
        *at = *at >= 'A' && *at <= 'Z' ? (char)(*at + 32) : *at;
    return lowered;
}

/* Adds an item to a list in a sentence. */
static void repro_add_item(repro_text *text, const char *separator, const char *item)
{
    repro_add(text, "%s%s", text->size ? separator : "", item);
}

/* Adds text with its control characters spelled out, for a JSON string or for the terminal. */
static void repro_add_escaped(repro_text *text, const char *bytes, size_t size, int for_json)
{
    for (const char *at = bytes, *end = bytes + size; at < end;) {
        const char *start = at;
        uint32_t character = repro_next_character(&at, end);
        if (character == REPRO_MALFORMED)
            repro_add(text, "\357\277\275");
        else if (for_json && (character == '"' || character == '\\' || character == '\n'))
            repro_add(text, "\\%c", character == '\n' ? 'n' : (int)character);
        else if (for_json && character == ' ' && start > bytes && (start[-1] == ' ' || start[-1] == '-'))
            repro_add(text, "\\u0020"); /* a mail program that broke the line here would lose it */
        else if (repro_is_control(character) && (for_json || (character != '\n' && character != '\t')))
            repro_add(text, for_json || character > 0xFF ? "\\u%04x" : "\\x%02x", (unsigned)character);
        else
            repro_add_bytes(text, start, (size_t)(at - start));
    }
}

/* Prints text from specs and drivers without letting it command the terminal. */
static void repro_say(FILE *stream, const char *format, ...)
{
    repro_text raw = {0}, safe = {0};
    va_list arguments;
    va_start(arguments, format);
    repro_add_arguments(&raw, format, arguments);
    va_end(arguments);
    repro_replace(&raw, "\r\n", "\n");
    repro_add_escaped(&safe, raw.bytes, raw.size, 0);
    repro_print(stream, safe.size ? safe.bytes : "");
    fflush(stream);
    free(raw.bytes);
    free(safe.bytes);
}

/* Returns up to `limit` bytes of a file, and none if it is missing. */
static repro_text repro_read_file(const char *path, size_t limit)
{
    repro_text text = {0};
    char piece[4096];
    FILE *file = repro_open(path, "rb");
    repro_extend(&text, 0);
    for (size_t size; file && text.size < limit && (size = fread(piece, 1, sizeof piece, file)) != 0;)
        repro_add_bytes(&text, piece, size < limit - text.size ? size : limit - text.size);
    if (file)
        fclose(file);
    return text;
}

static void repro_write_file(const char *path, const char *mode, const void *bytes, size_t size)
{
    FILE *file = repro_open(path, mode);
    if (!file || (size && fwrite(bytes, 1, size, file) != size) || fclose(file))
        repro_give_up("cannot write %s: %s", path, strerror(errno));
}
