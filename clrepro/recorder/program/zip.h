/* ---- A zip file of less than 4 GiB, with deflate as RFC 1951 describes it ---- */

enum { ZIP_BLOCK = 1 << 18, ZIP_WINDOW = 1 << 15, ZIP_HASH_BITS = 15, ZIP_TRIES = 8, ZIP_SHORTEST = 4, ZIP_LONGEST = 258 };
enum { ZIP_SYMBOLS = 286, ZIP_DISTANCES = 30, ZIP_END_OF_BLOCK = 256, ZIP_LONGEST_CODE = 15, ZIP_LONGEST_STORED = 65535 };

typedef struct {
    FILE *file;
    repro_text directory, block;
    uint64_t offset, bits;
    int bit_count, members, has_failed;
    const char *name; /* from here on, of the member that is being written */
    uint64_t start, size;
    uint32_t crc;
} zip_writer;

typedef struct {
    uint16_t length, distance; /* a distance of 0 makes `length` a literal byte */
} zip_token;

typedef struct {
    uint32_t uses[ZIP_SYMBOLS];
    uint16_t codes[ZIP_SYMBOLS];
    uint8_t lengths[ZIP_SYMBOLS];
} zip_alphabet;

static void zip_add_number(repro_text *text, uint64_t number, int bytes)
{
    for (char *at = repro_extend(text, (size_t)bytes); bytes--; number >>= 8)
        *at++ = (char)number;
}

static void zip_add_bits(zip_writer *zip, uint32_t value, int count)
{
    zip->bits |= (uint64_t)value << zip->bit_count;
    zip->bit_count += count;
    if (zip->bit_count >= 32) {
        zip_add_number(&zip->block, zip->bits, 4);
        zip->bits >>= 32;
        zip->bit_count -= 32;
    }
}

static void zip_write(zip_writer *zip, repro_text *text)
{
    zip->has_failed |= text->size && fwrite(text->bytes, 1, text->size, zip->file) != text->size;
    zip->offset += text->size;
    text->size = 0;
}

/* Finds the repetitions in a block, and returns the number of its tokens. */
static size_t zip_tokenize(const unsigned char *bytes, size_t size, zip_token *tokens)
{
    static int32_t latest[1 << ZIP_HASH_BITS], earlier[ZIP_BLOCK];
    size_t count = 0, covered = 0;
    memset(latest, 0xFF, sizeof latest);
    for (size_t at = 0; at < size; at++) {
        int32_t candidate = -1;
        if (at + ZIP_SHORTEST <= size) {
            uint32_t start;
            memcpy(&start, bytes + at, sizeof start);
            int32_t *slot = &latest[start * 0x9E3779B1u >> (32 - ZIP_HASH_BITS)];
            candidate = earlier[at] = *slot;
            *slot = (int32_t)at;
        }
        if (at < covered)
            continue;
        zip_token best = {ZIP_SHORTEST - 1, 0};
        size_t most = size - at < ZIP_LONGEST ? size - at : ZIP_LONGEST;
        for (int tries = ZIP_TRIES; tries-- && candidate >= 0 && at - (size_t)candidate <= ZIP_WINDOW && best.length < most;) {
            size_t length = 0;
            while (length < most && bytes[(size_t)candidate + length] == bytes[at + length])
                length++;
            if (length > best.length)
                best = (zip_token){(uint16_t)length, (uint16_t)(at - (size_t)candidate)};
            candidate = earlier[candidate];
        }
        tokens[count++] = best.distance ? best : (zip_token){bytes[at], 0};
        covered = at + (best.distance ? best.length : 1);
    }
    return count;
}

/* Returns the code of a length or distance, counted from the least, where 2^`step` codes share a number of extra bits. */
static int zip_code_of(unsigned value, int step, int *extra_bits)
{
    *extra_bits = value >> (step + 1) ? 31 - __builtin_clz(value) - step : 0;
    return (*extra_bits << step) + (int)(value >> *extra_bits);
}

static int zip_length_symbol(unsigned length, int *extra_bits)
{
    int symbol = ZIP_END_OF_BLOCK + 1 + zip_code_of(length - 3, 2, extra_bits);
    return length == ZIP_LONGEST ? (*extra_bits = 0, ZIP_SYMBOLS - 1) : symbol;
}

/* Sets the lengths of Huffman's code for the uses divided by 2^`flattening`, and returns the greatest. */
static int zip_find_lengths(zip_alphabet *alphabet, int count, int flattening)
{
    uint32_t weights[2 * ZIP_SYMBOLS];
    int parents[2 * ZIP_SYMBOLS] = {0}, longest = 0;
    for (int at = 0; at < count; at++) /* a code needs two symbols */
        weights[at] = alphabet->uses[at] || at < 2 ? (alphabet->uses[at] >> flattening) + 1 : 0;
    for (int node = count;; node++) {
        int least = -1, second = -1;
        for (int at = 0; at < node; at++) {
            if (!weights[at] || parents[at])
                continue;
            if (least < 0 || weights[at] < weights[least])
                second = least, least = at;
            else if (second < 0 || weights[at] < weights[second])
                second = at;
        }
        if (second < 0)
            break;
        weights[node] = weights[least] + weights[second];
        parents[least] = parents[second] = node;
    }
    for (int symbol = 0; symbol < count; symbol++) {
        int length = 0;
        for (int node = symbol; parents[node]; node = parents[node])
            length++;
        alphabet->lengths[symbol] = (uint8_t)length;
        longest = length > longest ? length : longest;
    }
    return longest;
}

static uint16_t zip_reversed(unsigned code, int length)
{
    unsigned reversed = 0;
    for (; length--; code >>= 1)
        reversed = reversed << 1 | (code & 1);
    return (uint16_t)reversed;
}

/* Gives the symbols their codes, and writes the length of each in four bits. */
static void zip_add_alphabet(zip_writer *zip, zip_alphabet *alphabet, int count)
{
    for (int flattening = 0; zip_find_lengths(alphabet, count, flattening) > ZIP_LONGEST_CODE;)
        flattening++;
    unsigned code = 0;
    for (int length = 1; length <= ZIP_LONGEST_CODE; length++, code <<= 1)
        for (int symbol = 0; symbol < count; symbol++)
            if (alphabet->lengths[symbol] == length)
                alphabet->codes[symbol] = zip_reversed(code++, length);
    for (int symbol = 0; symbol < count; symbol++)
        zip_add_bits(zip, zip_reversed(alphabet->lengths[symbol], 4), 4);
}

static void zip_add_symbol(zip_writer *zip, const zip_alphabet *alphabet, int symbol, unsigned value, int extra_bits)
{
    zip_add_bits(zip, alphabet->codes[symbol], alphabet->lengths[symbol]);
    zip_add_bits(zip, value & ((1u << extra_bits) - 1), extra_bits);
}

static void zip_add_compressed(zip_writer *zip, const unsigned char *bytes, size_t size)
{
    static zip_token tokens[ZIP_BLOCK];
    zip_alphabet symbols = {.uses[ZIP_END_OF_BLOCK] = 1}, distances = {0};
    const zip_token *end = tokens + zip_tokenize(bytes, size, tokens);
    int extra_bits;
    for (const zip_token *token = tokens; token < end; token++) {
        symbols.uses[token->distance ? zip_length_symbol(token->length, &extra_bits) : token->length]++;
        if (token->distance)
            distances.uses[zip_code_of(token->distance - 1u, 1, &extra_bits)]++;
    }
    zip_add_bits(zip, 2 << 1, 3); /* not the last block, and with codes of its own */
    zip_add_bits(zip, ZIP_SYMBOLS - 257, 5);
    zip_add_bits(zip, ZIP_DISTANCES - 1, 5);
    zip_add_bits(zip, 19 - 4, 4);
    for (int at = 0; at < 19; at++) /* the first three would stand for runs of equal lengths */
        zip_add_bits(zip, at < 3 ? 0 : 4, 3);
    zip_add_alphabet(zip, &symbols, ZIP_SYMBOLS);
    zip_add_alphabet(zip, &distances, ZIP_DISTANCES);
    for (const zip_token *token = tokens; token < end; token++) {
        if (!token->distance) {
            zip_add_symbol(zip, &symbols, token->length, 0, 0);
            continue;
        }
        int symbol = zip_length_symbol(token->length, &extra_bits);
        zip_add_symbol(zip, &symbols, symbol, token->length - 3u, extra_bits);
        symbol = zip_code_of(token->distance - 1u, 1, &extra_bits);
        zip_add_symbol(zip, &distances, symbol, token->distance - 1u, extra_bits);
    }
    zip_add_symbol(zip, &symbols, ZIP_END_OF_BLOCK, 0, 0);
}

static void zip_add_stored(zip_writer *zip, const unsigned char *bytes, size_t size, int is_last)
{
    zip_add_bits(zip, (uint32_t)is_last, 3);
    zip_add_number(&zip->block, zip->bits, (zip->bit_count + 7) / 8);
    zip->bits = zip->bit_count = 0;
    zip_add_number(&zip->block, size | ~size << 16, 4);
    repro_add_bytes(&zip->block, bytes, size);
}

/* Adds the fields that a member's own header and its entry in the directory have in common. */
static void zip_add_description(repro_text *text, const zip_writer *zip, uint64_t packed_size)
{
    enum { VERSION_NEEDED = 20, DEFLATED = 8, FIRST_DAY = 1 << 5 | 1 };
    const uint64_t shorts[] = {VERSION_NEEDED, 0, DEFLATED, 0, FIRST_DAY}, longs[] = {zip->crc, packed_size, zip->size};
    for (size_t at = 0; at < REPRO_COUNT(shorts); at++)
        zip_add_number(text, shorts[at], 2);
    for (size_t at = 0; at < REPRO_COUNT(longs); at++)
        zip_add_number(text, longs[at], 4);
    zip_add_number(text, strlen(zip->name), 4);
}

static void zip_write_member_header(zip_writer *zip, uint64_t packed_size)
{
    repro_add(&zip->block, "PK\3\4");
    zip_add_description(&zip->block, zip, packed_size);
    repro_add(&zip->block, "%s", zip->name);
    zip_write(zip, &zip->block);
}

static void zip_begin_member(zip_writer *zip, const char *name)
{
    zip->name = name;
    zip->start = zip->offset;
    zip->size = zip->crc = 0;
    zip_write_member_header(zip, 0);
}

static void zip_add_content(zip_writer *zip, const void *content, size_t total)
{
    zip->crc = repro_crc32(zip->crc, content, total);
    zip->size += total;
    for (size_t done = 0; done < total && !zip->has_failed; done += ZIP_BLOCK) {
        const unsigned char *bytes = (const unsigned char *)content + done;
        size_t size = total - done < ZIP_BLOCK ? total - done : ZIP_BLOCK;
        zip_writer before = *zip;
        zip_add_compressed(zip, bytes, size);
        if (zip->block.size > size) { /* noise */
            zip->block.size = 0, zip->bits = before.bits, zip->bit_count = before.bit_count;
            for (size_t at = 0; at < size; at += ZIP_LONGEST_STORED)
                zip_add_stored(zip, bytes + at, size - at < ZIP_LONGEST_STORED ? size - at : ZIP_LONGEST_STORED, 0);
        }
        zip_write(zip, &zip->block);
    }
}

static void zip_end_member(zip_writer *zip)
{
    enum { HEADER_BYTES = 30 };
    zip_add_stored(zip, NULL, 0, 1);
    zip_write(zip, &zip->block);
    uint64_t end = zip->offset, packed_size = end - zip->start - HEADER_BYTES - strlen(zip->name);
    zip->has_failed |= repro_seek(zip->file, zip->start) != 0;
    zip_write_member_header(zip, packed_size);
    zip->has_failed |= repro_seek(zip->file, zip->offset = end) != 0;
    repro_add_bytes(&zip->directory, "PK\1\2\24\0", 6);
    zip_add_description(&zip->directory, zip, packed_size);
    zip_add_number(&zip->directory, 0, 10); /* no comment, one disk, no attributes */
    zip_add_number(&zip->directory, zip->start, 4);
    repro_add(&zip->directory, "%s", zip->name);
    zip->members++;
}

/* Closes the file, and returns whether all of it has reached the disk. */
static int zip_close(zip_writer *zip)
{
    uint64_t size = zip->directory.size;
    repro_add_bytes(&zip->directory, "PK\5\6\0\0\0\0", 8);
    zip_add_number(&zip->directory, (uint64_t)zip->members * 0x10001, 4);
    zip_add_number(&zip->directory, size, 4);
    zip_add_number(&zip->directory, zip->offset, 6);
    zip_write(zip, &zip->directory);
    zip->has_failed |= fflush(zip->file) != 0;
    repro_sync(zip->file);
    return !fclose(zip->file) && !zip->has_failed;
}
