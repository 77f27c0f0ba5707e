/* ---- The command line ---- */

static const char repro_usage[] =
    "Replays an OpenCL driver bug, prints the verdict and writes a result file to send back.\n"
    "\n"
    "  --device KEY=VALUE,...  replace the spec's selector: platform, name, driver, type, index; or `any`\n"
    "  --attempts N            how often to run it\n"
    "  --timeout SECONDS       how long one call may take\n"
    "  --setup yes|no|unknown  whether the conditions under `setup` hold; or one answer each, as yes,no\n"
    "  --confirm-setup         the same as --setup yes\n"
    "  --label TEXT            the driver's release name, as people know it\n"
    "  --allow-env NAME        let the spec set this variable\n"
    "  --allow-source          let source stand in for a missing binary\n"
    "  --result FILE           where the result goes; by default repro-result.json\n"
    "  --in-process[=VARIANT]  run once in this process, for a debugger: no watchdog, no result file\n"
    "\n"
    "Exit status: 0 passed, 1 reproduced, 3 failed differently, 125 skipped, 2 bad usage, 70 its own fault.\n";

static void repro_refuse(const char *message)
{
    repro_say(stderr, "error: %s\n", message);
    exit(REPRO_BAD_USAGE);
}

static double repro_number_option(const char *option, const char *text, double least, int is_whole)
{
    char *rest;
    double number = strtod(text, &rest);
    if (rest == text || *rest || !(number >= least && number <= 1e9) || (is_whole && number != floor(number)))
        repro_refuse(repro_format("%s takes a %snumber from %g to 1e9, not '%s'", option,
                                  is_whole ? "whole " : "", least, text));
    return number;
}

/* Parses --device. A comma ends a value only before another KEY=, since platforms have commas in their names. */
static repro_selector repro_selector_option(const char *text)
{
    repro_selector wanted = {0};
    char *rest = repro_trim(repro_format("%s", text));
    if (repro_same(repro_lowered(rest), "any"))
        return wanted;
    while (rest) {
        char *key = rest, *value = strchr(key, '=');
        if (!value)
            repro_refuse(repro_format("--device takes KEY=VALUE pairs or `any`, not '%s'", text));
        *value++ = 0;
        for (rest = value; (rest = strchr(rest, ',')) != NULL && rest[1 + strcspn(rest + 1, ",=")] != '=';)
            rest++;
        if (rest)
            *rest++ = 0;
        key = repro_lowered(repro_trim(key));
        value = repro_trim(value);
        if (repro_same(key, "platform") && *value)
            wanted.platform = value;
        else if (repro_same(key, "name") && *value)
            wanted.name = value;
        else if (repro_same(key, "driver") && *value)
            wanted.driver = value;
        else if (repro_same(key, "type")
                 && repro_listed(REPRO_LIST("gpu", "cpu", "accelerator", "any", NULL), repro_lowered(value)))
            wanted.type = repro_lowered(value);
        else if (repro_same(key, "index"))
            wanted.has_index = 1, wanted.index = (long long)repro_number_option("index", value, 0, 1);
        else
            repro_refuse(repro_format("--device cannot take %s=%s; give platform, name, driver, index, "
                                      "or type as gpu, cpu or accelerator", key, value));
    }
    return wanted;
}

static void repro_setup_option(const char *text)
{
    size_t count = repro_condition_count(), given = 0;
    const char **answers = repro_zeroed((count + strlen(text) + 1) * sizeof *answers);
    int is_understood = 1;
    for (const char *word = text, *end = NULL; !end || *end; word = end + 1) {
        end = word + strcspn(word, ",");
        const char *typed = repro_lowered(repro_trim(repro_format("%.*s", (int)(end - word), word)));
        is_understood &= (answers[given++] = repro_setup_answer(typed)) != NULL && *typed;
    }
    if (!is_understood || (given != 1 && given != count))
        repro_refuse(repro_format("--setup takes yes, no or unknown: one answer for all the conditions under `setup`, "
                                  "or one for each of the %d, with commas between them", (int)count));
    while (given < count)
        answers[given++] = *answers;
    repro_answers.setup = count ? answers : NULL;
}

static void repro_read_options(int argc, char **argv)
{
    const char *const *with_values =
        REPRO_LIST("--device", "--attempts", "--timeout", "--allow-env", "--result", "--setup", "--label", NULL);
    repro_answers.conditions = repro_the_spec->runs[repro_run_number(NULL)].setup;
    const char **allowed = repro_options.allowed_env = repro_zeroed((size_t)argc * sizeof *allowed);
    for (int at = 1; at < argc; at++) {
        const char *option = repro_format("%.*s", (int)strcspn(argv[at], "="), argv[at]);
        const char *value = strchr(argv[at], '=') ? strchr(argv[at], '=') + 1 : NULL;
        if (!value && repro_listed(with_values, option) && (value = argv[++at]) == NULL)
            repro_refuse(repro_format("%s needs a value", option));
        if (repro_same(option, "--device"))
            repro_options.replaces_device = 1, repro_options.device = repro_selector_option(value);
        else if (repro_same(option, "--attempts"))
            repro_options.attempts = (int)repro_number_option(option, value, 1, 1);
        else if (repro_same(option, "--timeout"))
            repro_options.timeout = repro_number_option(option, value, 0.001, 0);
        else if (repro_same(option, "--allow-env"))
            *allowed++ = value;
        else if (repro_same(option, "--result"))
            repro_options.result_path = repro_absolute(value);
        else if (repro_same(option, "--in-process"))
            repro_options.in_process = 1, repro_options.variant_in_process = value;
        else if (repro_same(argv[at], "--confirm-setup"))
            repro_setup_option("yes");
        else if (repro_same(option, "--setup"))
            repro_setup_option(value);
        else if (repro_same(option, "--label"))
            repro_answers.label = value;
        else if (repro_same(argv[at], "--allow-source"))
            repro_options.allows_source = 1;
        else if (repro_listed(REPRO_LIST("--help", "-h", "/?", NULL), option))
            repro_say(stdout, "%s\n\n%s", repro_the_spec->title, repro_usage), exit(0);
        else
            repro_refuse(repro_format("there is no option '%s'; --help lists them", argv[at]));
    }
    if (repro_run_number(repro_options.variant_in_process) < 0)
        repro_refuse(repro_format("no variant is named '%s'", repro_options.variant_in_process));
    if (repro_options.in_process && repro_options.result_path)
        repro_refuse("--in-process writes no result; leave out one of it and --result");
}

/* Refuses a --result that cannot be written, or that would replace anything but an earlier result. */
static void repro_check_result_path(const char *path)
{
    if (repro_file_size(path) && repro_can_open(path, "ab")) {
        repro_text content = repro_read_file(path, REPRO_JSON_BYTES);
        if (strncmp(content.bytes, REPRO_RESULT_START, strlen(REPRO_RESULT_START))
                || !repro_mentions(content, "\"verdict\": "))
            repro_refuse(repro_format("%s exists and is no result; name another file", path));
        free(content.bytes);
    }
    if (!repro_can_open(path, "ab"))
        repro_refuse(repro_format("cannot write %s: %s", path, strerror(errno)));
}

/* Returns a name that no earlier file has, in the first folder that takes it; or NULL if none does. */
static const char *repro_free_path(const char *stem, const char *suffix)
{
    const char *home = *repro_home_folder() ? repro_home_folder() : NULL, *temporary = repro_temporary_root();
    const char *own_folder = repro_folder_of(repro_options.self);
    /* Started from inside a zip, the program is in a temporary folder that nobody would find again. */
    int is_temporary = !strncmp(repro_lowered(own_folder), repro_lowered(temporary), strlen(temporary));
    const char *folders[] = {!repro_double_clicked() ? "." : is_temporary ? NULL : own_folder,
                             home ? repro_format("%s/Desktop", home) : NULL, home, temporary};
    for (size_t at = 0; at < REPRO_COUNT(folders); at++) {
        const char *prefix = !folders[at] || repro_same(folders[at], ".") ? "" : repro_format("%s/", folders[at]);
        const char *path = repro_format("%s%s%s", prefix, stem, suffix);
        for (int number = 2; repro_can_open(path, "rb"); number++)
            path = repro_format("%s%s-%d%s", prefix, stem, number, suffix);
        if (folders[at] && repro_can_open(path, "ab") && !repro_remove(path))
            return repro_absolute(path);
    }
    return NULL;
}

static void repro_wait_to_close(void)
{
    if (!repro_interruption)
        repro_prompt("\nPress Enter to close this window.");
}

/* Returns an earlier result of this bundle, beside the new one, whose run never finished; or NULL. */
static const char *repro_frozen_result(const char *new_path)
{
    const char *folder = repro_folder_of(new_path), *found = NULL;
    for (int number = 1; number < 100; number++) {
        const char *path = repro_format("%s/repro-result%s.json", folder, number > 1 ? repro_format("-%d", number) : "");
        repro_text content = repro_read_file(path, REPRO_JSON_BYTES);
        if (repro_mentions(content, repro_the_spec->bundle) && repro_mentions(content, "\"unfinished\": {"))
            found = repro_absolute(path);
        free(content.bytes);
    }
    return repro_same(found, new_path) ? NULL : found;
}

static void repro_introduce(const char *frozen_result)
{
    repro_say(stdout, "%s\n", repro_the_spec->title);
    if (repro_options.in_process)
        return;
    repro_say(stdout, "\nThis program runs OpenCL code on this machine to see whether its driver has that bug, and\n"
                      "saves the outcome, with the models and driver versions found here, in a file. It installs\n"
                      "nothing and sends nothing. A driver bug can freeze the machine, so save your work first.\n");
    if (frozen_result)
        repro_say(stdout, "\nAn earlier run here never finished, so it may have frozen this computer. That is what the\n"
                          "developer needs to know, and you need not run the test again. Please send back this file:\n"
                          "%s\n", frozen_result);
    if (repro_double_clicked())
        repro_prompt("\nPress Enter to start, or close this window to leave it.");
}

int repro_main(int argc, char **argv, const repro_spec *spec, const char *source_path)
{
    repro_the_spec = spec;
    repro_options.self = repro_start_up(&argc, &argv);
    if (argc == 3 && repro_same(argv[1], REPRO_WORKER_FLAG))
        return repro_worker_main(argv[2]);
    if (repro_double_clicked())
        atexit(repro_wait_to_close);
    repro_read_options(argc, argv);
    const char *folder = repro_find_files(source_path), *edited = folder ? repro_first_edited(folder) : NULL;
    if (edited) /* a result would be about another spec */
        repro_options.result_path = NULL;
    if (repro_options.result_path)
        repro_check_result_path(repro_options.result_path);
    if (!repro_options.result_path && !repro_options.in_process && !edited
            && (repro_options.result_path = repro_free_path("repro-result", ".json")) == NULL)
        repro_refuse("no folder takes the result; name a file with --result");
    const char *frozen_result = repro_options.result_path ? repro_frozen_result(repro_options.result_path) : NULL;
    repro_introduce(frozen_result);
    repro_make_scratch();
    repro_working_folder = folder ? folder : repro_unpack_files();
    if (repro_enter(repro_working_folder))
        repro_give_up("cannot enter %s: %s", repro_working_folder, strerror(errno));
    int exit_status = repro_replay();
    if (edited)
        repro_say(stdout, "\n%s has changed since the export, so there is no result file.\n", edited);
    else if (repro_options.result_path)
        repro_say(stdout, "\nPlease send back this file: %s\n", repro_options.result_path);
    if (frozen_result)
        repro_say(stdout, "And this one, from the run that never finished: %s\n", frozen_result);
    return exit_status;
}
