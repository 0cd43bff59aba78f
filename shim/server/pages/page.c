#include "shim/server/pages/page.h"

#include "encoder/escape.h"

#include <page_files.h>
#include <string.h>

const char page_policy[] =
    "default-src 'none'; img-src data:; base-uri 'none'; connect-src 'self'; "
    "form-action 'none'; require-trusted-types-for 'script'; "
    "script-src" PAGE_SCRIPT_HASHES "; style-src" PAGE_STYLE_HASHES;

#define EMBED(stem, suffix)                                                                        \
    extern const char page_##stem##_##suffix[] __attribute__((visibility("hidden")));              \
    __asm__(".pushsection .rodata.pages, \"a\"\n"                                                  \
            "page_" #stem "_" #suffix ":\n"                                                        \
            ".incbin \"shim/server/pages/" #stem "." #suffix "\"\n"                                \
            ".byte 0\n"                                                                            \
            ".popsection");
PAGE_FILES(EMBED)

#define FILE_FIELD(stem, suffix) {#stem "." #suffix, .markup = page_##stem##_##suffix},
static const struct page_field built_in[] = {
    {"policy", .markup = page_policy},
    {"version", .text = PPROFSHIM_VERSION},
    PAGE_FILES(FILE_FIELD){0},
};

static const struct page_field *find(const struct page_field *fields, const char *name,
                                     size_t length) {
    for (; fields->name; fields++)
        if (strncmp(fields->name, name, length) == 0 && !fields->name[length])
            return fields;
    return NULL;
}

void page_fill(struct buffer *page, const char *pattern, const struct page_field *fields) {
    for (const char *open, *close; (open = strstr(pattern, "{{")) && (close = strstr(open, "}}"));
         pattern = close + 2) {
        buffer_append(page, pattern, (size_t)(open - pattern));
        const char *name = open + 2;
        size_t length = (size_t)(close - name);
        const struct page_field *given = find(fields, name, length);
        const struct page_field *field = given ? given : find(built_in, name, length);
        if (!field)
            continue;
        // Only our own .html files are patterns in turn: a field may hold the host's text.
        if (!given && strstr(field->name, ".html"))
            page_fill(page, field->markup, fields);
        else if (field->text)
            escape_html(page, field->text);
        else if (field->markup)
            buffer_append_text(page, field->markup);
    }
    buffer_append_text(page, pattern);
}
