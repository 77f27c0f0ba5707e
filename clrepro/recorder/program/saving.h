/* ---- From the work folder to the file that is sent back, also after the recorder was killed or the machine froze ---- */

/* How the application ended. */
typedef struct {
    const char *stop; /* one of the STOP_ words */
    double at;
    word process;
    repro_process_end end;
    repro_text stopped, stacks; /* the items of two JSON arrays */
    const char *complaint;
} application_ending;

static void write_ending(const application_ending *ending)
{
    repro_text json = {0};
    repro_add(&json, "{");
    repro_json_public(&json, "stop", ending->stop);
    repro_json(&json, "at", "%.3f", ending->at);
    repro_json(&json, "process", "%llu", (unsigned long long)ending->process);
    repro_json(&json, "status", "%lld", ending->end.status);
    repro_json_public(&json, "signal", signal_of(ending->end));
    repro_json(&json, "stopped", "[%s]", ending->stopped.size ? ending->stopped.bytes : "");
    repro_json(&json, "stacks", "[%s]", ending->stacks.size ? ending->stacks.bytes : "");
    repro_json_public(&json, "complaint", ending->complaint);
    repro_add(&json, "}\n");
    write_through(in_work_folder(ENDING_MEMBER), json.bytes, json.size);
}

/* Reads the checkpoint that an earlier run made of a journal, if the journal's file bears it out. */
static void read_checkpoint(watched_journal *watched)
{
    repro_text content = repro_read_file(repro_format("%s" CHECKPOINT_SUFFIX, watched->path), sizeof(checkpoint));
    const checkpoint *found = (const checkpoint *)content.bytes;
    if (content.size == sizeof *found && found->header.end >= sizeof found->header && found->header.end <= watched->size)
        watched->saved = *found;
}

/* Adds a file of the work folder, and returns whether there is one. */
static int add_work_file(zip_writer *zip, const char *name)
{
    if (!exists(in_work_folder("%s", name)))
        return 0;
    repro_text content = repro_read_file(in_work_folder("%s", name), SIZE_MAX);
    zip_begin_member(zip, name);
    zip_add_content(zip, content.bytes, content.size);
    zip_end_member(zip);
    free(content.bytes);
    return 1;
}

static int compare_beginnings(const void *one, const void *other)
{
    word first = ((const watched_journal *)one)->saved.header.began, second = ((const watched_journal *)other)->saved.header.began;
    return (first > second) - (first < second);
}

/* Adds the journals as of their checkpoints, oldest first, as far as the size limit allows. */
static void add_journals(zip_writer *zip)
{
    double room = (double)options.max_bytes * 0.999 - (double)zip->offset - (double)zip->directory.size;
    qsort(journals, journal_count, sizeof *journals, compare_beginnings);
    for EACH_JOURNAL(watched) {
        struct header header = watched->saved.header;
        room -= MEMBER_BYTES;
        if (!header.end || room < sizeof header)
            continue;
        if ((double)header.end > room)
            header.end = (word)room / 8 * 8, header.trouble = 1;
        is_full |= header.trouble != 0;
        room -= (double)header.end;
        zip_begin_member(zip, repro_format("journals/%s", watched->name));
        zip_add_content(zip, &header, sizeof header);
        zip_add_content(zip, watched->bytes + sizeof header, header.end - sizeof header);
        zip_end_member(zip);
    }
}

/* Writes the recording, and returns whether it could. A failure leaves an earlier file as it was. */
static int pack(const char *output)
{
    if (!exists(in_work_folder(ENDING_MEMBER)))
        return errno = ENOSPC, 0;
    const char *draft = repro_format("%s.%s.part", output, strrchr(repro_scratch, '-') + 1); /* a later try replaces it */
    zip_writer zip = {.file = repro_open(draft, "wb")};
    if (!zip.file)
        return 0;
    options.max_bytes = strtod(repro_read_file(in_work_folder(LIMIT_NOTE), 32).bytes, NULL);
    is_full = exists(in_work_folder("journals/" FULL_NOTE));
    for (const char *const *name = REPRO_LIST(RECORDING_MEMBER, ENDING_MEMBER, HEADERS_MEMBER, NULL); *name; name++)
        add_work_file(&zip, *name);
    for (int number = 0; add_work_file(&zip, repro_format("headers/%d", number));)
        number++;
    add_journals(&zip);
    if (is_full) {
        zip_begin_member(&zip, FULL_NOTE);
        zip_end_member(&zip);
    }
    if (zip_close(&zip) && replace_file(draft, output))
        return 1;
    int error = errno;
    repro_remove(draft);
    errno = error;
    return 0;
}

/* Removes the copy of the layer that stood beside the program, unless something else has taken its place. */
static void remove_stand_in(void)
{
    const char *path = repro_read_file(in_work_folder(STAND_IN_NOTE), LONGEST_NAME).bytes;
    repro_text copy = repro_read_file(path, SIZE_MAX), layer = repro_read_file(in_work_folder("files/" REPRO_LOADER), SIZE_MAX);
    int is_ours = copy.size && copy.size == layer.size && !memcmp(copy.bytes, layer.bytes, copy.size);
    for (int tries = 0; is_ours && repro_remove(path) && tries < 50; tries++) /* a killed process lets go of it late */
        nap_for(0.1);
}

static void remove_work_folder(void)
{
    stop_watching_journals();
    remove_stand_in();
    repro_remove(in_work_folder(OUTPUT_NOTE)); /* first, as without it the folder holds nothing to be saved */
    release_lock();
    repro_remove_tree(repro_scratch);
    repro_scratch = NULL;
}

static const char *size_text(uint64_t bytes)
{
    return bytes < 1000000 ? repro_format("%.0f KB", ceil((double)bytes / 1e3)) : repro_format("%.1f MB", (double)bytes / 1e6);
}

static void describe_file(const char *output)
{
    if (is_full)
        repro_say(stderr, "\nThe recording reached its size limit of %s, or filled the disk.\n"
                          "It lacks what the program did after that. If you can, record again, and make\n"
                          "the problem happen sooner.\n", size_text((uint64_t)options.max_bytes));
    repro_say(stderr, "\nPlease send back this file: %s\n"
                      "Its size is %s. It holds the program's kernels and data: the code that it\n"
                      "ran on the graphics card, and the pictures or numbers that this worked on.\n"
                      "Send it only to someone who may see those.\n",
              output, size_text(repro_file_size(output)));
}

static const char *default_output(void)
{
    const char *path = repro_free_path("recording", ".zip");
    if (!path)
        repro_refuse("no folder takes the recording; name a file with --output");
    return path;
}

/* Returns the path itself if neither a file nor the coming recording has it, or else one with a number in its name. */
static const char *unused_path(const char *path)
{
    const char *dot = strrchr(path, '.'), *candidate = path;
    int stem = dot && !strpbrk(dot, "/\\") ? (int)(dot - path) : (int)strlen(path);
    for (int number = 2; exists(candidate) || (repro_same(candidate, options.output) && options.command.words); number++)
        candidate = repro_format("%.*s-%d%s", stem, path, number, path + stem);
    return candidate;
}

/* Notes that the recorder did not see the application end, unless it did. */
static void write_lost_ending(const char *stop, double at, const char *complaint)
{
    application_ending ending = {stop, at, .complaint = complaint};
    repro_add(&ending.stacks, "{\"note\": \"There are no stacks: the recorder was cut short.\"}");
    if (!exists(in_work_folder(ENDING_MEMBER)))
        write_ending(&ending);
}

/* Saves the recording of a recorder that was killed, and leaves word of it for the next start. */
static void take_over_as_guard(void)
{
    double at = seconds_since_1970();
    write_through(in_work_folder(GUARD_NOTE), "", 0); /* first, so that the next start waits for the lock */
    if (!take_lock(in_work_folder(LOCK_FILE), 1) || !exists(in_work_folder(OUTPUT_NOTE)))
        repro_exit_at_once(0);
    nap_for(0.1); /* the application is being killed too */
    remove_stand_in();
    find_journals();
    for EACH_JOURNAL(watched)
        make_checkpoint(watched);
    write_lost_ending(STOP_KILLED, at, NULL);
    const char *output = repro_read_file(in_work_folder(OUTPUT_NOTE), LONGEST_NAME).bytes;
    if (!journal_count) {
        remove_work_folder();
    } else if (pack(output)) {
        write_through(in_work_folder(GUARD_NOTE), output, strlen(output));
        stop_watching_journals();
        for (const char *const *name = REPRO_LIST("journals", "headers", "files", "shared", NULL); *name; name++)
            repro_remove_tree(in_work_folder("%s", *name));
    }
    repro_exit_at_once(0);
}

static const char *recovered_file; /* the latest */

/* Asks what is to become of an unfinished recording, and returns whether its folder may go. */
static int offer_unfinished(double at)
{
    const char *complaint = NULL;
    repro_say(stderr, "An earlier recording was cut short. What it had saved until then is still here.\n");
    if (repro_same(ask("Make a file of it, to send back? With no, it is deleted."), "no"))
        return 1;
    if (!exists(in_work_folder(ENDING_MEMBER)) && repro_same(ask("Did the computer freeze or restart while it was recording?"), "yes"))
        complaint = COMPLAINT_FREEZE;
    write_lost_ending(STOP_LOST, at, complaint);
    const char *planned = repro_read_file(in_work_folder(OUTPUT_NOTE), LONGEST_NAME).bytes;
    const char *output = options.output && !options.command.words && !recovered_file ? options.output : unused_path(planned);
    if (!pack(output) && !pack(output = default_output())) {
        repro_say(stderr, "It cannot be written to %s: %s.\n\n", output, strerror(errno));
        return 0;
    }
    describe_file(output);
    repro_say(stderr, "\n");
    recovered_file = output;
    return 1;
}

/* Deals with a work folder that an earlier run has left, unless that is still running. */
static void recover(const char *name)
{
    if (strncmp(name, WORK_FOLDER_PREFIX, strlen(WORK_FOLDER_PREFIX)))
        return;
    repro_scratch = repro_format("%s/%s", work_root, name);
    /* The limit is noted once the folder's maker has the lock. */
    if (!exists(in_work_folder(LIMIT_NOTE)) || !take_lock(in_work_folder(LOCK_FILE), exists(in_work_folder(GUARD_NOTE)))) {
        release_lock();
        repro_scratch = NULL;
        return;
    }
    const char *saved = repro_read_file(in_work_folder(GUARD_NOTE), LONGEST_NAME).bytes;
    double at = 0;
    for_each_entry(in_work_folder("journals"), watch_if_new);
    for EACH_JOURNAL(watched) {
        read_checkpoint(watched);
        at = fmax(at, watched->saved.at);
    }
    if (*saved && is_file(saved)) {
        repro_say(stderr, "An earlier recording was cut short, and what it had until then was saved.\n");
        describe_file(saved);
        repro_say(stderr, "\n");
        recovered_file = saved;
    }
    if (*saved || !at || !exists(in_work_folder(OUTPUT_NOTE)) || offer_unfinished(at))
        remove_work_folder();
    stop_watching_journals();
    release_lock();
    repro_scratch = NULL;
    is_full = 0;
}
