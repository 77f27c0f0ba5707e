/* ---- The scratch folder, and the files that the steps read ---- */

static void repro_remove_scratch(void)
{
    if (repro_shared)
        repro_unmap_file(repro_shared, sizeof *repro_shared);
    if (!repro_enter(repro_temporary_root())) /* Windows keeps a folder that a process is in */
        repro_remove_tree(repro_scratch);
}

static void repro_make_scratch(void)
{
    const char *root = repro_temporary_root();
    for (int tries = 0; !repro_scratch; tries++) {
        const char *path = repro_format("%s/clrepro-%012llx", root, (unsigned long long)(repro_unique_number() >> 16));
        if (!repro_make_folder(path))
            repro_scratch = path;
        else if (tries == 8)
            repro_give_up("cannot make a temporary folder in %s: %s", root, strerror(errno));
    }
    atexit(repro_remove_scratch);
    void *zeros = repro_zeroed(sizeof *repro_shared);
    repro_write_file(repro_in_scratch("notes"), "wb", zeros, sizeof *repro_shared);
    free(zeros);
    if ((repro_shared = repro_map_file(repro_in_scratch("notes"), sizeof *repro_shared)) == NULL)
        repro_give_up("cannot share memory through %s", repro_scratch);
}

static char *repro_folder_of(const char *path)
{
    char *folder = repro_absolute(path), *end = folder + strlen(folder);
    while (end > folder && *end != '/' && *end != '\\')
        end--;
    end[end == folder] = 0;
    return folder;
}

#ifdef REPRO_EMBED_FILES
extern const char repro_embedded_files[]; /* one after another, in the order of the table */

static const char *repro_provide_files(const char *source_path)
{
    const char *content = repro_embedded_files;
    (void)source_path;
    repro_make_folder(repro_in_scratch("files"));
    for (const repro_packed_file *file = repro_the_spec->files; file->path; content += file++->size) {
        for (const char *slash = file->path; (slash = strchr(slash + 1, '/')) != NULL;)
            repro_make_folder(repro_format("%s/files/%.*s", repro_scratch, (int)(slash - file->path), file->path));
        repro_write_file(repro_format("%s/files/%s", repro_scratch, file->path), "wb", content, file->size);
    }
    return repro_in_scratch("files");
}
#else
static const char *repro_first_missing(const char *folder)
{
    for (const repro_packed_file *file = repro_the_spec->files; file->path; file++) {
        FILE *stream = repro_open(repro_format("%s/%s", folder, file->path), "rb");
        if (!stream)
            return file->path;
        fclose(stream);
    }
    return NULL;
}

/* They are beside the executable, beside repro.c, or in the current folder. */
static const char *repro_provide_files(const char *source_path)
{
    const char *places[] = {repro_folder_of(repro_options.self), repro_folder_of(source_path), repro_absolute(".")};
    for (size_t at = 0; at < REPRO_COUNT(places); at++) {
        places[at] = repro_format("%s/%s", places[at], repro_the_spec->folder);
        if (!repro_first_missing(places[at]))
            return places[at];
    }
    repro_say(stderr, "error: %s is missing; run this in the folder that holds repro.c\n", repro_first_missing(places[2]));
    exit(REPRO_BAD_USAGE);
}
#endif

/* The first file that is not as it was exported. A result would then be about another spec. */
static const char *repro_first_edited(void)
{
    static unsigned char piece[1 << 16];
    uint32_t table[256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xEDB88320 : 0);
    }
    for (const repro_packed_file *file = repro_the_spec->files; file->path; file++) {
        FILE *stream = repro_open(file->path, "rb");
        uint32_t crc = 0xFFFFFFFF;
        for (size_t size; stream && (size = fread(piece, 1, sizeof piece, stream)) != 0;)
            for (size_t at = 0; at < size; at++)
                crc = table[(crc ^ piece[at]) & 255] ^ crc >> 8;
        if (!stream || fclose(stream) || ~crc != file->crc32)
            return file->path;
    }
    return NULL;
}
