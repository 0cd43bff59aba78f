#include "shim/server/pages/index_page.h"

#include "shim/base/clock.h"

#include <inttypes.h>

// Long enough to be telling, and short enough to watch. The page has a field to change it.
#define SECONDS "seconds=10"

struct writer {
    struct allocator *allocator;
    const struct index_page *index;
    bool is_filtered;
};

__attribute__((format(printf, 2, 3))) static const char *format(const struct writer *writer,
                                                                const char *pattern, ...) {
    struct buffer text = {.allocator = writer->allocator};
    va_list arguments;
    va_start(arguments, pattern);
    buffer_format_list(&text, pattern, arguments);
    va_end(arguments);
    return buffer_text(&text);
}

static const char *link_to(const struct writer *writer, const char *route, const char *query) {
    return index_findings_link(writer->allocator, writer->index, route, query);
}

static void write_button(const struct writer *writer, struct buffer *out, const char *style,
                         const char *label, const char *route, const char *query) {
    PAGE_FILL(out, "<a class='{{style}}' href='{{link}}'>{{label}}</a>", {"style", .text = style},
              {"link", .text = link_to(writer, route, query)}, {"label", .text = label});
}

static const char *buttons(const struct writer *writer, const struct index_route *route) {
    struct buffer out = {.allocator = writer->allocator};
    bool is_snapshot = route->kind == INDEX_SNAPSHOT;
    if (is_snapshot && route->has_delta)
        write_button(writer, &out, "button change", "Change", route->name, "format=flame&" SECONDS);
    if (route->kind != INDEX_TRACE)
        write_button(writer, &out, "button flame", "Flame graph", route->name,
                     is_snapshot ? "format=flame" : "format=flame&" SECONDS);
    write_button(writer, &out, route->kind == INDEX_TRACE ? "button trace" : "button download",
                 "Download", route->name, is_snapshot ? "" : SECONDS);
    return buffer_text(&out);
}

// A row starts as on Go's page, from which scripts take counts and links.
static const char *route_rows(const struct writer *writer, enum index_kind kind) {
    struct buffer out = {.allocator = writer->allocator};
    for (size_t i = 0; i < writer->index->route_count; i++) {
        const struct index_route *route = &writer->index->routes[i];
        if (route->kind != kind)
            continue;
        PAGE_FILL(
            &out,
            "<tr><td>{{count}}</td><td><a href='{{link}}'>{{name}}</a></td>"
            "<td>{{purpose}}</td><td>{{buttons}}</td></tr>\n",
            {"count", .text = route->has_count ? format(writer, "%" PRId64, route->count) : ""},
            {"link", .text = link_to(writer, route->name, "debug=1")},
            {"name", .text = route->name}, {"purpose", .text = route->purpose},
            {"buttons", .markup = kind == INDEX_TEXT ? "" : buttons(writer, route)});
    }
    return buffer_text(&out);
}

static const char *process_rows(const struct writer *writer) {
    struct buffer out = {.allocator = writer->allocator};
    for (size_t i = 0; i < writer->index->process_count; i++) {
        const struct index_process *process = &writer->index->processes[i];
        PAGE_FILL(&out, "<tr><td><a href='./?pid={{pid}}'>{{pid}}</a></td><td>{{name}}</td>",
                  {"pid", .text = format(writer, "%" PRId64, process->pid)},
                  {"name", .text = process->name});
        PAGE_FILL(
            &out,
            process->failure
                ? "<td colspan='5'>{{failure}}</td></tr>\n"
                : "<td title='{{title}}'>{{title}}</td><td>{{threads}}</td><td>{{cpu}} s</td>"
                  "<td>{{cost}}</td><td>{{memory}} MiB</td></tr>\n",
            {"failure", .text = process->failure}, {"title", .text = process->title},
            {"threads", .text = format(writer, "%" PRId64, process->threads)},
            {"cpu", .text = format(writer, "%.1f", (double)process->cpu_nanos / SECOND)},
            {"cost", .text = format(writer, "%.2f s, %.1f%%", (double)process->cost_nanos / SECOND,
                                    index_page_cost_percent(process))},
            {"memory", .text = format(writer, "%.1f", (double)process->rss_bytes / MIB)});
        writer->allocator->pace();
    }
    return buffer_text(&out);
}

static const char *process_words(const struct writer *writer, const struct index_process *process) {
    return format(writer, "%s %" PRId64, process->name, process->pid);
}

static const char *differences(const struct writer *writer, const struct index_setting *setting) {
    struct buffer out = {.allocator = writer->allocator};
    for (const struct index_value *value = setting->values;
         value < setting->values + setting->value_count; value++)
        PAGE_FILL(
            &out,
            "<div>{{text}} in <a href='./?pid={{pid}}#settings'>{{process}}</a>{{more}}</div>",
            {"text", .text = *value->text ? value->text : "unset"},
            {"pid", .text = format(writer, "%" PRId64, value->first->pid)},
            {"process", .text = process_words(writer, value->first)},
            {"more",
             .text = value->count > 1 ? format(writer, " and %zu more", value->count - 1) : ""});
    if (setting->other_count)
        buffer_format(&out, "<div>other values in %zu more</div>", setting->other_count);
    return buffer_text(&out);
}

static const char *setting_rows(const struct writer *writer, bool are_live) {
    struct buffer out = {.allocator = writer->allocator};
    for (size_t i = 0; i < writer->index->setting_count; i++) {
        const struct index_setting *setting = &writer->index->settings[i];
        const char *shared = setting->value_count == 1 ? setting->values[0].text : "";
        if (setting->is_live == are_live && (*shared || setting->value_count > 1))
            PAGE_FILL(&out,
                      "<div><dt>{{name}}</dt><dd>{{value}}</dd><dd>{{differences}}</dd></div>",
                      {"name", .text = setting->name}, {"value", .text = shared},
                      {"differences", .markup = *shared ? "" : differences(writer, setting)});
    }
    return buffer_text(&out);
}

static const char *whom_words(const struct writer *writer) {
    size_t count = writer->index->process_count;
    return count == 1
               ? process_words(writer, writer->index->processes)
               : format(writer, "%s %zu processes", writer->is_filtered ? "these" : "all", count);
}

static const char *reach_words(const struct writer *writer) {
    bool is_one = writer->index->process_count == 1;
    if (writer->is_filtered)
        return is_one ? "only it and its later forks" : "only them and their later forks";
    return is_one ? "it, and any process that joins later" : "them all, and any that join later";
}

static const char *unseen_items(const struct writer *writer) {
    struct buffer out = {.allocator = writer->allocator};
    for (size_t i = 0; i < writer->index->caveat_count; i++)
        if (writer->index->caveats[i].remedy == REMEDY_NONE)
            PAGE_FILL(&out, "<li>{{text}}</li>\n",
                      {"text", .text = writer->index->caveats[i].text});
    return buffer_text(&out);
}

static void write_link(struct buffer *out, const char *before, struct index_link link) {
    if (link.label)
        PAGE_FILL(out, "{{before}}<a href='{{link}}'>{{label}}</a>", {"before", .text = before},
                  {"link", .text = link.address}, {"label", .text = link.label});
}

static const char *finding_items(const struct writer *writer) {
    struct buffer out = {.allocator = writer->allocator};
    struct index_findings findings = index_findings_list(writer->allocator, writer->index);
    for (size_t i = 0; i < findings.count; i++) {
        const struct index_finding *finding = &findings.items[i];
        PAGE_FILL(&out,
                  finding->function ? "<li>{{text}} in <code>{{function}}</code>." : "<li>{{text}}",
                  {"text", .text = finding->text}, {"function", .text = finding->function});
        write_link(&out, " ", finding->link);
        write_link(&out, " · ", finding->others);
        if (finding->alike && !finding->others.label)
            buffer_format(&out, " (And %zu more like it.)", finding->alike);
        buffer_append_text(&out, "</li>");
    }
    return buffer_text(&out);
}

static const char *filter_words(const struct writer *writer) {
    const char *pid = writer->index->pid, *process = writer->index->process;
    return format(writer, "%s%s", pid && *pid ? format(writer, " pid %s", pid) : "",
                  process && *process ? format(writer, " processes named %s", process) : "");
}

void index_page_write(struct buffer *page, const struct index_page *index) {
    struct writer writer = {page->allocator, index, index->pid || index->process};
    const char *unseen = unseen_items(&writer);
    PAGE_FILL(page, "{{index.html}}", {"name", .text = "/debug/pprof/"},
              {"program", .text = index->program},
              {"needs-token", .text = index->needs_token ? "yes" : "no"},
              {"filter", .text = filter_words(&writer)},
              {"filter-hidden", .text = writer.is_filtered ? "" : "hidden"},
              {"unseen", .markup = unseen}, {"unseen-hidden", .text = *unseen ? "" : "hidden"},
              {"findings", .markup = finding_items(&writer)},
              {"timed", .markup = route_rows(&writer, INDEX_TIMED)},
              {"traces", .markup = route_rows(&writer, INDEX_TRACE)},
              {"snapshots", .markup = route_rows(&writer, INDEX_SNAPSHOT)},
              {"texts", .markup = route_rows(&writer, INDEX_TEXT)},
              {"summary", .text = link_to(&writer, "summary", "")},
              {"dump", .text = link_to(&writer, "goroutine", "debug=2")},
              {"processes", .markup = process_rows(&writer)}, {"whom", .text = whom_words(&writer)},
              {"reach", .text = reach_words(&writer)},
              {"rates", .markup = setting_rows(&writer, true)},
              {"fixed-settings", .markup = setting_rows(&writer, false)});
}
