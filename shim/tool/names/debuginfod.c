#include "shim/tool/names/debuginfod.h"

#include "encoder/amount.h"
#include "shim/tool/message.h"
#include "shim/tool/options.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define URLS "DEBUGINFOD_URLS"
#define TIMEOUT "DEBUGINFOD_TIMEOUT"

typedef int progress_function(void *client, long done, long total);

static struct {
    void *client;
    int (*find)(void *client, const char *build_id, int zero_for_hex, char **path);
    const char *(*get_url)(void *client);
    bool was_opened, has_failed;
} library;

static struct {
    const char *subject;
    bool has_begun;
} download;

// It never cancels, since the library would then remember that the server lacks the file.
static int show_progress(void *client, long done, long total) {
    if (!library.get_url(client)) {
        if (isatty(STDERR_FILENO))
            message_progress("waiting for debuginfod");
        return 0;
    }
    struct amount size =
        total > 0 ? amount_format(total, "bytes") : (struct amount){"unknown size"};
    if (!download.has_begun)
        message_note("downloading debug information for %s (%s)", download.subject, size.text);
    download.has_begun = true;
    message_progress("%s of %s", amount_format(done, "bytes").text, size.text);
    return 0;
}

static void open_library(void) {
    library.was_opened = true;
    const char *urls = options_read_variable(URLS);
    if (!urls || setenv(URLS, urls, true) != 0)
        return;
    void *handle = dlopen("libdebuginfod.so.1", RTLD_NOW);
    void *(*begin)(void) = handle ? dlsym(handle, "debuginfod_begin") : NULL;
    void (*set_progress)(void *, progress_function *) =
        begin ? dlsym(handle, "debuginfod_set_progressfn") : NULL;
    if (!set_progress || !(library.find = dlsym(handle, "debuginfod_find_debuginfo")) ||
        !(library.get_url = dlsym(handle, "debuginfod_get_url"))) {
        message_note(URLS " is not used: install libdebuginfod1, or elfutils-debuginfod-client "
                          "(%s)",
                     dlerror());
        return;
    }
    // Its own defaults would wait three times 90 s for a server that says nothing.
    setenv(TIMEOUT, "10", false);
    setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    if ((library.client = begin()))
        set_progress(library.client, show_progress);
}

// The library still reads its cache when the list of servers is blank.
static void give_up(int error) {
    if (error == ETIME)
        message_note("debuginfod sent too little in %s s, so %s and others may lack names; " TIMEOUT
                     " sets the wait",
                     getenv(TIMEOUT), download.subject);
    else
        message_note("debuginfod failed, so %s and others may lack names: %s; check " URLS
                     " and the cache's directory",
                     download.subject, strerror(error));
    library.has_failed = true;
    setenv(URLS, " ", true);
}

const char *debuginfod_fetch(const char *build_id) {
    if (!library.was_opened)
        open_library();
    if (!library.client)
        return NULL;
    char *path = NULL;
    download.has_begun = false;
    int result = library.find(library.client, build_id, 0, &path);
    message_end_progress();
    if (result >= 0) {
        close(result);
        return path;
    }
    if (result == -EFBIG)
        message_note("the debug file of %s is over DEBUGINFOD_MAXSIZE", download.subject);
    else if (result != -ENOENT && !library.has_failed)
        give_up(-result);
    return NULL;
}

void debuginfod_set_subject(const char *name) {
    download.subject = name;
}

bool debuginfod_has_answered(void) {
    return library.client && !library.has_failed;
}
