/* ---- The scratch folder, and the files that the steps read ---- */

static void repro_remove_scratch(void)
{
    if (repro_role == REPRO_WORKER) /* one that was forked has its supervisor's exit handlers */
        return;
    if (repro_shared)
        repro_unmap_file(repro_shared, repro_shared_size());
    if (!repro_enter(repro_temporary_root())) /* Windows keeps a folder that a process is in */
        repro_remove_tree(repro_scratch);
}

/* Makes the memory that is shared with workers, as a file in the scratch folder. */
static void repro_share_scratch(void)
{
    void *zeros = repro_zeroed(repro_shared_size());
    repro_write_file(repro_in_scratch("shared"), "wb", zeros, repro_shared_size());
    free(zeros);
    if ((repro_shared = repro_map_file(repro_in_scratch("shared"), repro_shared_size())) == NULL)
        repro_give_up("cannot share memory through %s", repro_scratch);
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
    repro_share_scratch();
}

static char *repro_folder_of(const char *path)
{
    char *folder = repro_absolute(path), *end = folder + strlen(folder);
    while (end > folder && *end != '/' && *end != '\\')
        end--;
    end[end == folder] = 0;
    return folder;
}

/* Returns a file's entry in the spec's table, or NULL if it was not exported. */
static const repro_packed_file *repro_exported_file(const char *path)
{
    for (const repro_packed_file *file = repro_the_spec->files; file->path; file++)
        if (repro_same(file->path, path))
            return file;
    return NULL;
}

static int repro_can_open(const char *path, const char *mode)
{
    FILE *file = repro_open(path, mode);
    return file && !fclose(file);
}

/* Returns the first of the spec's files that a folder lacks, or NULL. */
static const char *repro_first_missing(const char *folder)
{
    for (const repro_packed_file *file = repro_the_spec->files; file->path; file++)
        if (!repro_can_open(repro_format("%s/%s", folder, file->path), "rb"))
            return file->path;
    return NULL;
}

/* Continues the CRC-32 of some bytes, which for none is 0. */
static uint32_t repro_crc32(uint32_t crc, const void *bytes, size_t size)
{
    static uint32_t table[256];
    for (uint32_t byte = 0; byte < 256 && !table[255]; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xEDB88320 : 0);
    }
    crc = ~crc;
    for (size_t at = 0; at < size; at++)
        crc = table[(crc ^ ((const unsigned char *)bytes)[at]) & 255] ^ crc >> 8;
    return ~crc;
}

/* Returns the first file in a folder that is not as it was exported, or NULL. */
static const char *repro_first_edited(const char *folder)
{
    static unsigned char piece[1 << 16];
    for (const repro_packed_file *file = repro_the_spec->files; file->path; file++) {
        FILE *stream = repro_open(repro_format("%s/%s", folder, file->path), "rb");
        uint32_t crc = 0;
        for (size_t size; stream && (size = fread(piece, 1, sizeof piece, stream)) != 0;)
            crc = repro_crc32(crc, piece, size);
        if (!stream || fclose(stream) || crc != file->crc32)
            return file->path;
    }
    return NULL;
}

#ifdef REPRO_EMBED_FILES
extern const char repro_embedded_files[]; /* one after another, in the order of the table */

/* Returns the executable's folder if that is its own export with a file edited, and otherwise NULL. */
static const char *repro_find_files(const char *source_path)
{
    const char *own_folder = repro_folder_of(repro_options.self);
    const char *folder = repro_format("%s/%s", own_folder, repro_the_spec->folder);
    repro_text source = repro_read_file(repro_format("%s/repro.c", own_folder), SIZE_MAX);
    if (!source.size) /* an archive has it there */
        source = repro_read_file(repro_format("%s/source/repro.c", own_folder), SIZE_MAX);
    int is_own_export = repro_mentions(source, repro_the_spec->bundle);
    free(source.bytes);
    (void)source_path;
    return is_own_export && !repro_first_missing(folder) && repro_first_edited(folder) ? folder : NULL;
}

/* Writes the files that the executable holds into the scratch folder, and returns where they are. */
static const char *repro_unpack_files(void)
{
    const char *content = repro_embedded_files;
    repro_make_folder(repro_in_scratch("files"));
    for (const repro_packed_file *file = repro_the_spec->files; file->path; content += file++->size) {
        for (const char *slash = file->path; (slash = strchr(slash + 1, '/')) != NULL;)
            repro_make_folder(repro_format("%s/files/%.*s", repro_scratch, (int)(slash - file->path), file->path));
        repro_write_file(repro_format("%s/files/%s", repro_scratch, file->path), "wb", content, file->size);
    }
    return repro_in_scratch("files");
}
#else
/* Returns the folder of the files: that of the executable, that of repro.c, the current one, or in an archive
 * the one above source/. */
static const char *repro_find_files(const char *source_path)
{
    const char *folders[] = {repro_folder_of(repro_options.self), repro_folder_of(source_path), repro_absolute("."),
                             repro_folder_of(repro_folder_of(source_path))};
    for (size_t at = 0; at < REPRO_COUNT(folders); at++) {
        if (!repro_same(repro_the_spec->folder, "."))
            folders[at] = repro_format("%s/%s", folders[at], repro_the_spec->folder);
        if (!repro_first_missing(folders[at]))
            return folders[at];
    }
    repro_say(stderr, "error: %s is missing; run this in the folder that holds it\n",
            repro_first_missing(folders[2]));
    exit(REPRO_BAD_USAGE);
}

#define repro_unpack_files() NULL /* they are always found */
#endif
