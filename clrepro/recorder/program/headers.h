/* ---- The headers that kernels include ----
 *
 * Every branch of the source is followed, and every definition of a macro is tried. So this may save a header too
 * many, and `capture --from` leaves out those that its preprocessor does not reach. */

enum { MOST_HEADERS = 10000, DEEPEST_INCLUDE = 64, MOST_EXPANSIONS = 256, LONGEST_NAME = 4096, MOST_MACRO_PARAMETERS = 8 };

typedef struct {
    const char *path;
    repro_text content;
    int has_changed, latest_build;
} saved_header;

typedef struct {
    const char *name, *rest; /* the rest of the line: any parameters, and the body */
} macro;

static struct {
    saved_header saved[MOST_HEADERS];
    size_t count;
    uint64_t bytes;
    int is_list_outdated;
    int build; /* from here on, of the build that is being followed */
    const char *working_folder;
    repro_text folders, macros; /* arrays of strings and of macros */
    int expansions_left;
} headers;

static size_t identifier_length(const char *text)
{
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

/* Returns how much of a line comes before its end or a comment. */
static size_t code_length(const char *line)
{
    size_t length = 0;
    for (int is_quoted = 0; line[length] && line[length] != '\n'; is_quoted ^= line[length++] == '"')
        if (!is_quoted && line[length] == '/' && (line[length + 1] == '/' || line[length + 1] == '*'))
            break;
    return length;
}

/* Returns the path of a name in a folder, with forward slashes and without `.` or `..`. */
static char *joined_path(const char *folder, const char *name)
{
    char *path = is_absolute(name) ? repro_format("%s", name) : repro_format("%s/%s", folder, name);
#ifdef _WIN32
    path = repro_replaced(path, "\\", "/");
    if (path[0] == '/' && path[1] != '/')
        path = repro_format("%.2s%s", folder, path);
#endif
    char *root = path + strspn(path, "/"), *end = root;
    for (const char *part = root; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && !strncmp(part, "..", 2)) {
            while (end > root && *--end != '/')
                continue;
        } else if (length != 1 || *part != '.') {
            if (end > root)
                *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
        }
        part += length;
    }
    *end = 0;
    return path;
}

static void follow_includes(const char *source, const char *folder, int depth);

/* Saves a file, if it is there, and the files that it includes. */
static void save_header(const char *folder, const char *name, int depth)
{
    char *path = joined_path(folder, name);
    saved_header *header = headers.saved;
    while (header < headers.saved + headers.count && !repro_same(header->path, path))
        header++;
    int is_new = header == headers.saved + headers.count;
    FILE *file = (is_new ? headers.count < MOST_HEADERS : header->latest_build != headers.build) ? open_named_by_application(path) : NULL;
    repro_text content = {0};
    uint64_t room = is_new ? (uint64_t)options.max_bytes / HEADERS_SHARE - headers.bytes : header->content.size;
    for (char piece[4096]; file && content.size <= room && !feof(file) && !ferror(file);)
        repro_add_bytes(&content, piece, fread(piece, 1, sizeof piece, file));
    if (file)
        fclose(file);
    if (file && is_new && content.size + MEMBER_BYTES + strlen(path) <= room) {
        write_through(in_work_folder("headers/%d", (int)headers.count++), content.bytes, content.size);
        *header = (saved_header){path, content, 0, 0};
        headers.bytes += content.size + MEMBER_BYTES + strlen(path);
        headers.is_list_outdated = 1;
    } else {
        if (file && !is_new && (content.size != room || memcmp(content.bytes, header->content.bytes, room)))
            header->has_changed = headers.is_list_outdated = 1;
        free(content.bytes);
        free(path);
        if (!file || is_new)
            return;
    }
    header->latest_build = headers.build;
    follow_includes(header->content.bytes, repro_format("%.*s", (int)(strrchr(header->path, '/') - header->path), header->path), depth + 1);
}

/* Looks wherever a driver may: beside the including header, in the working folder and in each -I folder. */
static void save_headers_named(const char *name, const char *folder, int depth)
{
    save_header(folder, name, depth);
    save_header(headers.working_folder, name, depth);
    for (size_t at = 0; at < headers.folders.size / sizeof(char *); at++)
        save_header(((char **)headers.folders.bytes)[at], name, depth);
}

/* Returns a macro's body with the arguments at `*after` put in, and moves that behind them; or NULL if they are missing. */
static char *macro_body(const char *rest, const char **after)
{
    const char *names[MOST_MACRO_PARAMETERS], *values[MOST_MACRO_PARAMETERS], *argument = *after + strspn(*after, " \t");
    int count = 0;
    if (*rest == '(' && *argument != '(')
        return NULL;
    for (; *rest == '(' || (count && *rest == ','); count++) {
        size_t length = 0;
        for (int nesting = 0; argument[++length] && (nesting || !strchr(",)", argument[length]));)
            nesting += (argument[length] == '(') - (argument[length] == ')');
        if (!argument[length] || count == MOST_MACRO_PARAMETERS)
            return NULL;
        names[count] = rest + 1 + strspn(rest + 1, " \t");
        values[count] = repro_trim(repro_format("%.*s", (int)length - 1, argument + 1));
        rest += 1 + strcspn(rest + 1, ",)\n");
        *after = (argument += length) + 1;
    }
    repro_text body = {0};
    repro_extend(&body, 0);
    rest += count && *rest == ')';
    for (const char *end = rest + code_length(rest); rest < end;) {
        size_t length = identifier_length(rest);
        int at = 0;
        while (at < count && (identifier_length(names[at]) != length || strncmp(names[at], rest, length)))
            at++;
        if (length && at < count)
            repro_add(&body, "%s", values[at]);
        else
            repro_add_bytes(&body, rest, length += !length);
        rest += length;
    }
    for (const char *const *paste = REPRO_LIST(" ##", "## ", "##", NULL); *paste; paste++)
        repro_replace(&body, *paste, strchr(*paste, ' ') ? "##" : "");
    repro_replace(&body, "#", "");
    return repro_trim(body.bytes);
}

/* Saves the headers that the text of an #include may name, once its macros are expanded. */
static void save_included(const char *text, const char *folder, int depth)
{
    if (headers.expansions_left-- <= 0 || strlen(text) > LONGEST_NAME)
        return;
    if (*text == '"' || *text == '<') {
        const char *name = repro_format("%.*s", (int)strcspn(text + 1, "\">"), text + 1);
        int left = headers.expansions_left;
        save_headers_named(name, folder, depth);
        headers.expansions_left = left;
        return;
    }
    if (!strchr(text, '(')) /* it may have been made a string */
        save_included(repro_format("\"%s\"", text), folder, depth);
    for (const char *at = text; *at; at += identifier_length(at) ? identifier_length(at) : 1) {
        size_t length = identifier_length(at);
        int is_expanded = 0;
        for (size_t number = 0; length && number < headers.macros.size / sizeof(macro); number++) {
            macro known = ((macro *)headers.macros.bytes)[number];
            const char *after = at + length, *body;
            if ((size_t)(known.rest - known.name) == length && !strncmp(known.name, at, length)
                    && (body = macro_body(known.rest, &after)) != NULL) {
                save_included(repro_format("%.*s%s%s", (int)(at - text), text, body, after), folder, depth);
                is_expanded = 1;
            }
        }
        if (is_expanded)
            return;
    }
}

static void define_macro(const char *definition)
{
    macro defined = {definition, definition + identifier_length(definition)};
    repro_add_bytes(&headers.macros, &defined, sizeof defined);
}

static void follow_includes(const char *source, const char *folder, int depth)
{
    for (const char *at = source; depth < DEEPEST_INCLUDE && (at = strchr(at, '#')) != NULL;) {
        at += 1 + strspn(at + 1, " \t");
        const char *rest = at + identifier_length(at);
        if (rest - at == 6 && !strncmp(at, "define", 6)) {
            define_macro(rest + strspn(rest, " \t"));
        } else if (rest - at == 7 && !strncmp(at, "include", 7)) {
            const char *name = rest + strspn(rest, " \t");
            headers.expansions_left = MOST_EXPANSIONS;
            save_included(repro_trim(repro_format("%.*s", (int)code_length(name), name)), folder, depth);
        }
    }
}

/* Takes a word off the build options, and returns it without the quotes that hold it together. */
static char *next_option(const char **cursor)
{
    repro_text option = {0};
    char quote = 0;
    repro_extend(&option, 0);
    for (*cursor += strspn(*cursor, " \t\r\n"); **cursor && (quote || !strchr(" \t\r\n", **cursor)); ++*cursor) {
        if (**cursor == '\\' && (*cursor)[1] == '"' && strchr(option.bytes, '='))
            ++*cursor;
        else if (strchr("\"'", **cursor) && (!quote || quote == **cursor))
            quote = quote ? 0 : **cursor;
        else
            repro_add_bytes(&option, *cursor, 1);
    }
    return option.bytes;
}

static void save_headers_of_build(const char *source, const char *build_options, const char *working_folder)
{
    repro_text forced = {0};
    if (!strstr(source, "include") && !strstr(build_options, "-include"))
        return;
    headers.build++;
    headers.working_folder = working_folder;
    headers.folders.size = headers.macros.size = 0;
    while (*build_options) {
        char *option = next_option(&build_options);
        if (repro_same(option, "-include"))
            repro_add(&forced, "#include \"%s\"\n", next_option(&build_options));
        if (strncmp(option, "-I", 2) && strncmp(option, "-D", 2))
            continue;
        char *value = option[2] ? option + 2 : next_option(&build_options);
        if (option[1] == 'I') {
            repro_add_bytes(&headers.folders, &(char *){joined_path(working_folder, value)}, sizeof(char *));
        } else if (strchr(value, '=')) {
            *strchr(value, '=') = ' ';
            define_macro(value);
        }
    }
    follow_includes(forced.size ? forced.bytes : "", working_folder, 0);
    follow_includes(source, working_folder, 0);
    if (!headers.is_list_outdated)
        return;
    repro_text json = {0};
    repro_add(&json, "[");
    for (const saved_header *header = headers.saved; header < headers.saved + headers.count; header++) {
        repro_json(&json, NULL, "{\"has_changed\": %s", header->has_changed ? "true" : "false");
        repro_json_public(&json, "path", header->path);
        repro_add(&json, "}");
    }
    repro_add(&json, "]\n");
    write_through(in_work_folder(HEADERS_MEMBER), json.bytes, json.size);
    headers.is_list_outdated = 0;
    free(json.bytes);
}
