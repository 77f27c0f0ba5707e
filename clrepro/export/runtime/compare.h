/* ---- Comparison: any NaN equals any NaN, the two zeros differ, and padding is ignored ---- */

typedef struct {
    uint64_t index, lane, expected, actual; /* the last two are bits */
} repro_difference;

typedef struct {
    char type[16];
    uint64_t total, differing, first_count, map[REPRO_MAP_CELLS];
    repro_difference first[REPRO_FIRST_DIFFERENCES];
} repro_mismatch;

static double repro_value(uint64_t bits, repro_type type)
{
    uint64_t sign = UINT64_C(1) << (8 * type.scalar_size - 1);
    float single;
    double value;
    if (type.kind != 'f')
        return type.kind == 'u' ? (double)bits : (double)(int64_t)((bits ^ sign) - sign);
    if (type.scalar_size == 8)
        return memcpy(&value, &bits, 8), value;
    if (type.scalar_size == 4)
        return memcpy(&single, &bits, 4), single;
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    if (exponent == 31)
        value = fraction ? NAN : INFINITY;
    else
        value = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits & sign ? -value : value;
}

/* Returns a value's place in the order of its type's values, where both zeros share one. */
static uint64_t repro_rank(uint64_t bits, repro_type type)
{
    uint64_t sign = UINT64_C(1) << (8 * type.scalar_size - 1);
    if (type.kind == 'f')
        return bits & sign ? sign - (bits ^ sign) : sign + bits;
    return type.kind == 'u' ? bits : bits ^ sign;
}

static uint64_t repro_distance(uint64_t one, uint64_t other, repro_type type)
{
    one = repro_rank(one, type);
    other = repro_rank(other, type);
    return one > other ? one - other : other - one;
}

static int repro_agree(uint64_t actual, uint64_t expected, repro_type type, const repro_tolerance *bounds,
                       const char *own_bound)
{
    if (actual == expected)
        return 1;
    double got = repro_value(actual, type), wanted = repro_value(expected, type);
    if (!isfinite(got) || !isfinite(wanted)) /* no bound makes a number pass for one of these */
        return isnan(got) && isnan(wanted);
    uint64_t distance = repro_distance(actual, expected, type);
    double gap = type.kind == 'f' ? fabs(got - wanted) : (double)distance;
    return (bounds->has_abs && gap <= bounds->abs) || (bounds->has_rel && gap <= bounds->rel * fabs(wanted))
        || (bounds->has_ulp && distance <= bounds->ulp)
        || (own_bound && gap <= repro_value(repro_load_bits(own_bound, type.scalar_size), type));
}

static void repro_compare_piece(repro_mismatch *mismatch, const char *actual, const char *expected, uint64_t first,
                                size_t count, const repro_tolerance *bounds)
{
    repro_type type = repro_type_named(mismatch->type);
    uint64_t cells = mismatch->total < REPRO_MAP_CELLS ? mismatch->total : REPRO_MAP_CELLS;
    char *own_bounds = bounds->each.count ? repro_resize(NULL, count * type.size) : NULL;
    if (own_bounds)
        repro_generate(own_bounds, &bounds->each, first, count);
    for (size_t index = 0; index < count; index++) {
        int differs = 0;
        for (size_t lane = 0; lane < type.lanes; lane++) {
            size_t at = index * type.size + lane * type.scalar_size;
            repro_difference pair = {first + index, lane, repro_load_bits(expected + at, type.scalar_size),
                                     repro_load_bits(actual + at, type.scalar_size)};
            if (repro_agree(pair.actual, pair.expected, type, bounds, own_bounds ? own_bounds + at : NULL))
                continue;
            differs = 1;
            if (mismatch->first_count < REPRO_FIRST_DIFFERENCES)
                mismatch->first[mismatch->first_count++] = pair;
        }
        if (differs) {
            mismatch->differing++;
            mismatch->map[(first + index) * cells / mismatch->total]++;
        }
    }
    repro_free(own_bounds);
}

/* Returns whether memory holds the data. If not, `mismatch` summarises the differences. */
static int repro_compare(const void *memory, const repro_data *expected, const repro_tolerance *bounds,
                         repro_mismatch *mismatch)
{
    size_t size = repro_type_named(expected->type).size;
    char *piece = repro_resize(NULL, (expected->count < REPRO_PIECE ? expected->count : REPRO_PIECE) * size);
    memset(mismatch, 0, sizeof *mismatch);
    snprintf(mismatch->type, sizeof mismatch->type, "%s", expected->type);
    mismatch->total = expected->count;
    for (uint64_t first = 0; first < expected->count; first += REPRO_PIECE) {
        size_t count = expected->count - first < REPRO_PIECE ? expected->count - first : REPRO_PIECE;
        const char *actual = (const char *)memory + first * size;
        repro_generate(piece, expected, first, count);
        if (memcmp(actual, piece, count * size))
            repro_compare_piece(mismatch, actual, piece, first, count, bounds);
    }
    repro_free(piece);
    return mismatch->differing <= bounds->outliers;
}

/* Returns a value as text. A floating-point one gets the fewest digits that name it. */
static char *repro_value_text(uint64_t bits, repro_type type)
{
    uint64_t sign = UINT64_C(1) << (8 * type.scalar_size - 1);
    double value = repro_value(bits, type);
    char digits[40];
    if (type.kind != 'f')
        return type.kind == 'u' ? repro_format("%llu", (unsigned long long)bits)
                                : repro_format("%lld", (long long)((bits ^ sign) - sign));
    if (!isfinite(value))
        return repro_format(isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    if (value == floor(value) && fabs(value) < 1e16)
        return repro_format("%.1f", value);
    for (int count = 1; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, value);
        if (repro_float_bits(strtod(digits, NULL), type.scalar_size) == bits)
            break;
    }
    return repro_format("%s", digits);
}

static void repro_json_mismatch(repro_text *json, const char *key, const repro_mismatch *mismatch)
{
    repro_type type = repro_type_named(mismatch->type);
    int width = 2 * (int)type.scalar_size;
    repro_json(json, key, "{\"type\": \"%s\", \"total\": %llu, \"differing\": %llu, \"first\": [", mismatch->type,
               (unsigned long long)mismatch->total, (unsigned long long)mismatch->differing);
    for (const repro_difference *pair = mismatch->first; pair < mismatch->first + mismatch->first_count; pair++) {
        int has_nan = isnan(repro_value(pair->expected, type)) || isnan(repro_value(pair->actual, type));
        repro_json(json, NULL, "{\"index\": %llu", (unsigned long long)pair->index);
        repro_json(json, "lane", type.lanes > 1 ? "%d" : "null", (int)pair->lane);
        repro_json_public(json, "expected", repro_value_text(pair->expected, type));
        repro_json_public(json, "actual", repro_value_text(pair->actual, type));
        repro_json(json, "expected_hex", "\"0x%0*llx\"", width, (unsigned long long)pair->expected);
        repro_json(json, "actual_hex", "\"0x%0*llx\"", width, (unsigned long long)pair->actual);
        repro_json(json, "ulp", has_nan ? "null}" : "%llu}",
                   (unsigned long long)repro_distance(pair->expected, pair->actual, type));
    }
    repro_add(json, "], \"map\": [");
    for (uint64_t cell = 0; cell < mismatch->total && cell < REPRO_MAP_CELLS; cell++)
        repro_json(json, NULL, "%llu", (unsigned long long)mismatch->map[cell]);
    repro_add(json, "]}");
}
