/* ---- The command line, and what the person at the machine reads and is asked ---- */

static const char usage[] =
    "Runs a program, records its use of OpenCL, and leaves one file to send back.\n"
    "\n"
    "  RECORDER [options] -- PROGRAM [its arguments]\n"
    "\n"
    "  --output FILE.zip  where the recording goes; by default recording.zip\n"
    "  --timeout SECONDS  stop the program then; a call that lasts as long is a hang\n"
    "  --max-size MB      the greatest size of the recording\n"
    "  --symptom WORD     what goes wrong, in place of the question: " COMPLAINT_HANG " or " COMPLAINT_WRONG_RESULT "\n"
    "\n"
    "Without a program it asks for one. Ctrl+C stops the program and keeps the recording.\n"
    "Exit status: 0 the file is written, 2 bad usage or nothing to record, 70 or 125 it could not be written.\n";

/* `clrepro recorder` overwrites this with the sender's options, each of which ends with a zero. */
static volatile char senders_options[SENDERS_OPTIONS_BYTES] = SENDERS_OPTIONS_MARK;

static void read_options(const char **words, application_command *command)
{
    for (; *words && **words == '-' && !repro_same(*words, "--"); words++) {
        const char *option = repro_format("%.*s", (int)strcspn(*words, "="), *words);
        const char *value = strchr(*words, '=') ? strchr(*words, '=') + 1 : NULL;
        if (repro_listed(REPRO_LIST("--help", "-h", NULL), option))
            repro_say(stdout, "%s", usage), exit(0);
        if (!repro_listed(REPRO_LIST("--output", "-o", "--timeout", "--max-size", "--symptom", NULL), option))
            repro_refuse(repro_format("there is no option '%s'; --help lists them", *words));
        if ((!value && (value = *++words) == NULL) || !*value || repro_same(value, "--"))
            repro_refuse(repro_format("%s needs a value", option));
        if (repro_same(option, "--timeout"))
            options.timeout = repro_number_option(option, value, 0.001, 0);
        else if (repro_same(option, "--max-size"))
            options.max_bytes = 1e6 * repro_number_option(option, value, 1, 0);
        else if (repro_same(option, "--symptom"))
            options.complaint = value;
        else
            options.output = repro_absolute(value);
    }
    if (options.max_bytes > MOST_MEGABYTES * 1e6)
        repro_refuse(repro_format("--max-size takes at most %d", MOST_MEGABYTES));
    if (options.complaint && !repro_listed(REPRO_LIST(COMPLAINT_HANG, COMPLAINT_WRONG_RESULT, NULL), options.complaint))
        repro_refuse("--symptom takes " COMPLAINT_HANG " or " COMPLAINT_WRONG_RESULT);
    words += repro_same(*words, "--");
    command->words = *words ? words : NULL;
}

static void read_senders_options(void)
{
    static char text[SENDERS_OPTIONS_BYTES];
    static const char *words[SENDERS_OPTIONS_BYTES];
    for (size_t at = 0; at < sizeof text; at++)
        text[at] = senders_options[at];
    const char *next = text + strlen(text) + 1; /* the first is their number */
    for (int at = 0; at < atoi(text); at++, next += strlen(next) + 1)
        words[at] = next;
    read_options(words, &options.named_by_sender);
}

/* Refuses an output that cannot be written, or that would replace anything but an earlier recording. */
static void check_output(const char *path)
{
    enum { FIRST_NAME = 30 };
    repro_text start = is_file(path) ? repro_read_file(path, FIRST_NAME + strlen(RECORDING_MEMBER)) : (repro_text){0};
    int is_replaceable = is_file(path) && (!start.size || (start.size > FIRST_NAME && repro_same(start.bytes + FIRST_NAME, RECORDING_MEMBER)));
    if (exists(path) && !is_replaceable)
        repro_refuse(repro_format("%s exists and is no recording; name another file", path));
    const char *trial = repro_format("%s.%llx.part", path, (unsigned long long)(repro_unique_number() >> 40));
    if (!repro_can_open(trial, "wb") || repro_remove(trial))
        repro_refuse(repro_format("cannot write %s: %s", path, strerror(errno)));
}

/* Returns the line that was typed, or the path that was dragged into the window, without its quotes. */
static const char *ask_for_path(void)
{
    repro_say(stderr, "Which program goes wrong?\nDrag it into this window, or type its path, and press Enter.\n" HOW_TO_BROWSE "> ");
    char *path = repro_read_answer();
    if (feof(stdin) || ferror(stdin))
        repro_refuse("no program was named");
    size_t length = strlen(path);
    if (length > 1 && strchr("\"'", *path) && path[length - 1] == *path)
        return path[length - 1] = 0, repro_format("%s", path + 1);
    return length ? repro_replaced(path, "\\ ", " ") : browse_for_program();
}

/* Settles the command, and returns its program: the one on the command line, the sender's, or one that is asked for. */
static const char *choose_program(void)
{
    application_command *command = &options.command;
    int is_like_double_click = has_own_window() || !command->words;
    if (!command->words && options.named_by_sender.words) {
        *command = options.named_by_sender;
        const char *name = *command->words = with_variables_expanded(*command->words);
        const char *beside = find_program(repro_format("%s/%s", repro_folder_of(repro_options.self), name));
        *command->words = beside && !is_absolute(name) ? beside : name;
    }
    for (;;) {
        if (command->words) {
            follow_shortcut(command);
            const char *program = find_program(*command->words);
            if (program && is_like_double_click && !command->folder && !command->words[1])
                command->folder = repro_folder_of(program);
            else if (program && command->words == options.named_by_sender.words) /* its arguments may name files there */
                command->folder = repro_folder_of(strpbrk(*command->words, "/\\") ? program : repro_options.self);
            if (program && command->folder)
                *command->words = program;
            if (program)
                return program;
            if (!repro_can_ask() || !is_like_double_click)
                repro_refuse(repro_format("cannot start %s: there is no such program", *command->words));
            repro_say(stderr, "There is no program at %s.\n", *command->words);
        }
        if (!repro_can_ask())
            repro_refuse("name the program to record, as in: RECORDER -- PROGRAM");
        const char *path = ask_for_path();
        *command = (application_command){path ? repro_duplicate(REPRO_LIST(path, NULL), 2 * sizeof path) : NULL, NULL};
    }
}

static const char *file_name_of(const char *path)
{
    for (const char *slash; (slash = strpbrk(path, "/\\")) != NULL && slash[1];)
        path = slash + 1;
    return path;
}

static void introduce(void)
{
    repro_say(stderr,
              "This recorder helps a developer to find out why a program goes wrong here.\n"
              "It runs the program, and records what that asks of the graphics driver:\n"
              "  - the program's kernels, the code that it runs on the graphics card;\n"
              "  - their data, such as the pictures or numbers that you open in the program;\n"
              "  - the names of the folders that the program works in;\n"
              "  - the models of your processor and graphics cards, and their drivers.\n"
              "It does not record your keyboard or your screen.\n"
              "It installs nothing and sends nothing. At the end it closes the program.\n"
              "A driver bug can freeze the computer, so save your work first.\n\n");
}

static void make_folders(const char *path)
{
    for (const char *slash = path; (slash = strpbrk(slash + 1, "/\\")) != NULL;)
        repro_make_folder(repro_format("%.*s", (int)(slash - path), path));
    repro_make_folder(path);
}

/* Offers what earlier runs have left, in both places where they may have worked. */
static const char *const *recover_all(void)
{
    static const char *roots[3];
    roots[0] = repro_format("%s/clrepro-recorder", state_folder());
    roots[1] = repro_temporary_root();
    double max_bytes = options.max_bytes;
    for (const char **root = roots; *root; root++)
        for_each_entry(work_root = *root, recover);
    options.max_bytes = max_bytes;
    return roots;
}

static void make_work_folder(const char *const *roots)
{
    for (; !repro_scratch && *roots; roots++) {
        const char *path = repro_format("%s/" WORK_FOLDER_PREFIX "%012llx", *roots, (unsigned long long)(repro_unique_number() >> 16));
        make_folders(*roots);
        repro_scratch = repro_make_folder(path) ? NULL : path;
    }
    if (!repro_scratch)
        repro_give_up("cannot make a folder to work in: %s", strerror(errno));
    repro_write_file(in_work_folder(LOCK_FILE), "wb", "", 0);
    take_lock(in_work_folder(LOCK_FILE), 1);
    repro_make_folder(in_work_folder("journals"));
    repro_make_folder(in_work_folder("headers"));
    const char *limit = repro_format("%.0f", options.max_bytes);
    write_through(in_work_folder(LIMIT_NOTE), limit, strlen(limit));
    write_through(in_work_folder(OUTPUT_NOTE), options.output, strlen(options.output));
}

/* Describes the run and the machine. Of the command it keeps only the names of files, since the rest may be secret. */
static void write_description(void)
{
    repro_text json = {0};
    repro_share_scratch();
    const char *platforms = repro_perform(REPRO_DESCRIBE_MACHINE, NULL, NULL, NULL, 0).answer.bytes;
    repro_unmap_file(repro_shared, repro_shared_size());
    repro_add(&json, "%s", DESCRIPTION_START);
    repro_json(&json, "timeout", "%g", options.timeout);
    repro_json(&json, "command", "[");
    for (const char **argument = options.command.words; *argument && argument < options.command.words + 32; argument++)
        if (argument == options.command.words || is_file(*argument))
            repro_json_string(&json, NULL, file_name_of(*argument));
    repro_add(&json, "]");
    repro_json_machine(&json, platforms);
    repro_add(&json, "}\n");
    write_through(in_work_folder(RECORDING_MEMBER), json.bytes, json.size);
    if (!exists(in_work_folder(RECORDING_MEMBER)))
        repro_give_up("cannot write to %s; the disk may be full", repro_scratch);
}

/* Sets the environment in which the application loads the layer, and builds its kernels from source. */
static void prepare_environment(const char *program)
{
    const char *files = repro_unpack_files(), *layer = repro_absolute(repro_format("%s/" REPRO_LOADER, files));
    repro_set_variables(KERNEL_CACHE_SWITCHES);
    for (const char *const *name = KERNEL_CACHE_FOLDER_VARIABLES; *name; name++)
        if (!repro_make_folder(in_work_folder("%s", *name)))
            repro_setenv(*name, in_work_folder("%s", *name));
    hide_cache_folders();
    repro_setenv("CLREPRO_JOURNALS", repro_absolute(in_work_folder("journals")));
    repro_setenv("CLREPRO_JOURNAL_BYTES", repro_format("%.0f", options.max_bytes));
    repro_setenv("CLREPRO_COMPANION", repro_absolute(repro_format("%s/" COMPANION_NAME, files)));
    prepend_to_variable("OPENCL_LAYERS", layer, LIST_SEPARATOR);
    stand_in_for_loader(program, layer);
}

static void refuse_empty_recording(const char *program)
{
    repro_text start = repro_read_file(program, 4096);
    int is_32_bit = !strncmp(start.bytes, "\177ELF\1", 5) || (!strncmp(start.bytes, "MZ", 2) && repro_find(start.bytes, start.size, "PE\0\0L\1", 6));
    repro_refuse(repro_format("nothing was recorded, so there is no file to send. Please tell the developer this: %s", is_32_bit
        ? "it is a 32-bit program, and only 64-bit ones can be recorded."
        : "the program made no OpenCL call that the recorder saw. It may not have got that far, may have been running already, "
          "or may load OpenCL in a way of its own."));
}

/* At any exit, the work folder goes unless it holds a recording that could not be written. */
static void tidy_up(void)
{
    if (repro_role == REPRO_WORKER)
        return;
    if (repro_scratch && !journal_count)
        remove_work_folder();
    if (has_own_window())
        repro_prompt("\nPress Enter to close this window.");
}

static void say_how_it_ended(application_ending *ending)
{
    const char *crash = repro_listed(CRASH_SIGNALS, signal_of(ending->end)) ? signal_of(ending->end) : NULL;
    int has_exited = repro_same(ending->stop, STOP_EXIT);
    repro_say(stderr, "\nThe program %s.\n", !has_exited ? "was stopped" : crash ? repro_format("crashed (%s)", crash) : "has ended");
    if (has_exited && !crash && !ending->complaint && repro_same(ask("Was its result wrong?"), "yes")) {
        ending->complaint = COMPLAINT_WRONG_RESULT;
        write_ending(ending);
    }
}

static int record(const char *program)
{
    application_ending ending = {.complaint = options.complaint};
    repro_child leader;
    if (options.command.folder && repro_enter(options.command.folder))
        repro_refuse(repro_format("cannot enter %s: %s", options.command.folder, strerror(errno)));
    write_description();
    prepare_environment(program);
    repro_say(stderr, "Recording %s. Do what makes it go wrong, and then close it.\n"
                      "If it hangs, or to stop sooner, click on this window and press Ctrl+C.\n\n", file_name_of(program));
    catch_interruptions();
    const char *obstacle = start_application(program, options.command.words, &leader);
    if (obstacle)
        repro_refuse(repro_format("cannot start %s: %s", program, obstacle));
    watch_application(&ending, leader);
    write_ending(&ending);
    repro_on_interruption(SIG_DFL);
    if (!journal_count)
        refuse_empty_recording(program);
    say_how_it_ended(&ending);
    repro_say(stderr, "Writing the file...\n");
    if (options.is_output_default && exists(options.output)) /* another recorder has been quicker */
        options.output = unused_path(options.output);
    if (!pack(options.output))
        repro_give_up("cannot write %s: %s. Make room, and start the recorder again: it will offer what it has saved",
                      options.output, strerror(errno));
    remove_work_folder();
    describe_file(options.output);
    return 0;
}

int main(int argc, char **argv)
{
    static const repro_run no_steps;
    static const repro_spec parts = {.files = PARTS, .runs = &no_steps, .run_count = 1};
    repro_the_spec = &parts;
    repro_options.self = repro_start_up(&argc, &argv);
    if (argc == 3 && repro_same(argv[1], REPRO_WORKER_FLAG))
        return repro_worker_main(argv[2]);
#ifdef _WIN32
    if (argc == 4 && repro_same(argv[1], GUARD_FLAG))
        guard(argv[2], argv[3]);
#endif
    if (argc == 1)
        open_window_if_needed(repro_options.self);
    atexit(tidy_up);
    setvbuf(stdin, NULL, _IONBF, 0); /* what is typed ahead may be meant for the application */
    read_senders_options();
    read_options((const char **)argv + 1, &options.command);
    if (options.output)
        check_output(options.output);
    const char *const *roots = recover_all();
    if (recovered_file && !options.command.words && !repro_same(ask("Make a new recording as well?"), "yes"))
        return 0;
    int is_asked_first = repro_can_ask() && (has_own_window() || !options.command.words);
    introduce();
    const char *program = choose_program();
    if (is_asked_first)
        repro_prompt(repro_format("Press Enter to start %s, or close this window to leave it.", file_name_of(program)));
    options.is_output_default = !options.output;
    if (options.is_output_default)
        options.output = default_output();
    else if (repro_same(options.output, recovered_file))
        options.output = unused_path(options.output);
    make_work_folder(roots);
    start_guard();
    return record(program);
}
