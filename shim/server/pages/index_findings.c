#include "shim/server/pages/index_findings.h"

#include "shim/server/pages/index_page.h"

#include <inttypes.h>
#include <string.h>

static void add_filter(struct buffer *link, const char *key, const char *value) {
    if (!value || !*value)
        return;
    buffer_format(link, "%c%s=", strchr(buffer_text(link), '?') ? '&' : '?', key);
    for (; *value; value++) {
        if (strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._", *value))
            buffer_append(link, value, 1);
        else
            buffer_format(link, "%%%02X", (unsigned char)*value);
    }
}

const char *index_findings_link(struct allocator *allocator, const struct index_page *index,
                                const char *route, const char *query) {
    struct buffer link = {.allocator = allocator};
    buffer_format(&link, "%s%s%s", route, *query ? "?" : "", query);
    add_filter(&link, "pid", index->pid);
    add_filter(&link, "process", index->process);
    return buffer_text(&link);
}

void index_findings_add(struct index_findings *findings, struct index_finding finding) {
    if (allocator_reserve(findings->allocator, &findings->items, &findings->capacity,
                          findings->count + 1, sizeof finding))
        findings->items[findings->count++] = finding;
}

static void add_caveat(struct index_findings *findings, const struct index_page *index,
                       const struct index_caveat *caveat) {
    static const struct {
        char route[16], query[32], anchor[16], label[24];
    } links[REMEDIES] = {
        [REMEDY_THREAD_DUMP] = {"goroutine", "debug=2", "", "See their stacks"},
        [REMEDY_MEMORY_REPORT] = {"memory", "debug=1", "", "See where it is"},
        [REMEDY_CPU_PROFILE] = {"profile", "format=top&seconds=10", "", "See what runs"},
        [REMEDY_LOWER_RATE] = {"./", "", "#settings", "Lower a rate"},
    };
    const char *route = links[caveat->remedy].route, *query = links[caveat->remedy].query;
    const struct index_process *process = caveat->process;
    struct buffer text = {.allocator = findings->allocator}, link = text;
    if (process) {
        buffer_format(&text, "%s %" PRId64 ": ", process->name, process->pid);
        buffer_format(&link, "%s?%s%spid=%" PRId64, route, query, *query ? "&" : "", process->pid);
    } else {
        buffer_append_text(&link, index_findings_link(findings->allocator, index, route, query));
    }
    buffer_append_text(&text, caveat->text);
    buffer_append_text(&link, links[caveat->remedy].anchor);
    index_findings_add(findings, (struct index_finding){
                                     buffer_text(&text),
                                     .link = {buffer_text(&link), links[caveat->remedy].label},
                                     .alike = caveat->alike,
                                     .is_our_loss = caveat->remedy == REMEDY_LOWER_RATE,
                                 });
}

static void add_silent(struct index_findings *findings, const struct index_page *index) {
    size_t silent = 0;
    for (size_t i = 0; i < index->process_count; i++) {
        const struct index_process *process = &index->processes[i];
        struct buffer text = {.allocator = findings->allocator};
        if (!process->failure || silent++ >= INDEX_MAX_ALIKE)
            continue;
        buffer_format(&text, "%s %" PRId64 " %s, so this page and the profiles go without it.",
                      process->name, process->pid, process->failure);
        index_findings_add(findings, (struct index_finding){.text = buffer_text(&text)});
    }
    if (silent > INDEX_MAX_ALIKE) {
        struct buffer text = {.allocator = findings->allocator};
        buffer_format(&text, "There is no answer from %zu more.", silent - INDEX_MAX_ALIKE);
        index_findings_add(findings, (struct index_finding){.text = buffer_text(&text)});
    }
}

struct index_findings index_findings_list(struct allocator *allocator,
                                          const struct index_page *index) {
    struct index_findings findings = {.allocator = allocator};
    for (size_t i = 0; i < index->caveat_count; i++)
        if (index->caveats[i].remedy != REMEDY_NONE)
            add_caveat(&findings, index, &index->caveats[i]);
    index_stalls_list(index->stalls, index_findings_link(allocator, index, "stalls", "debug=1"),
                      index->is_group, &findings);
    add_silent(&findings, index);
    return findings;
}
