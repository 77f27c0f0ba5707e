/* ---- Results go to public trackers, so they name neither the user nor the machine ---- */

static const char *repro_working_folder; /* of the kernels' files, which build logs mention */

static void repro_hide_folder(repro_text *text, const char *folder, const char *replacement)
{
    if (!folder || strlen(folder) < 4) /* a root names nobody */
        return;
    char *forward = repro_format("%s", folder);
    for (char *slash; (slash = strchr(forward, '\\')) != NULL;)
        *slash = '/';
    repro_replace(text, folder, replacement);
    repro_replace(text, forward, replacement);
}

/* A name may also be an ordinary word, so it goes only where it stands as a name. */
static void repro_hide_name(repro_text *text, const char *name, const char *replacement)
{
    static const char *const places[] = {"/%s/", "\\%s\\", "-%s/", "%s@", "@%s"};
    for (size_t at = 0; name && *name && at < REPRO_COUNT(places); at++)
        repro_replace(text, repro_format(places[at], name), repro_format(places[at], replacement));
}

static void repro_json_private_bytes(repro_text *json, const char *key, const char *bytes, size_t size)
{
    repro_text text = {0};
    repro_add_bytes(&text, bytes, size);
    repro_hide_folder(&text, repro_working_folder, ".");
    repro_hide_folder(&text, repro_getenv(REPRO_HOME), "~");
    repro_hide_name(&text, repro_getenv(REPRO_USER), "<user>");
    repro_hide_name(&text, repro_host_name(), "<host>");
    repro_json_bytes(json, key, text.bytes, text.size);
    free(text.bytes);
}

static void repro_json_private(repro_text *json, const char *key, const char *string)
{
    if (string && *string)
        repro_json_private_bytes(json, key, string, strlen(string));
}
