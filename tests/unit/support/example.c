#include "tests/unit/support/example.h"

const struct profile_shape EXAMPLE_HEAP = {{{"alloc_objects", "count"},
                                            {"alloc_space", "bytes"},
                                            {"inuse_objects", "count"},
                                            {"inuse_space", "bytes"}},
                                           4,
                                           {"space", "bytes"},
                                           "alloc_space"};
const struct profile_shape EXAMPLE_DELAY = {
    {{"contentions", "count"}, {"delay", "nanoseconds"}}, 2, {"contentions", "count"}, NULL};
const struct profile_shape EXAMPLE_COUNTS = {
    {{"goroutine", "count"}}, 1, {"goroutine", "count"}, NULL};

uint32_t example_location(struct profile *profile, uint64_t address, const char *name) {
    struct profile_line line = {name, name, "", 0, 0};
    return profile_add_location(profile, &(struct profile_location){0, address, 0, &line, 1});
}

struct profile *example_profile(struct allocator *allocator, uint64_t base) {
    static const struct profile_line main_line = {"main", "main", "app.c", 9, 7};
    static const struct profile_line serve_lines[] = {{"parse", "_Z5parsev", "parse.h", 4, 2},
                                                      {"serve", "_Z5servev", "app.c", 3, 1}};
    struct profile *profile = profile_create(allocator, &EXAMPLE_DELAY);
    if (!profile)
        return NULL;
    profile->period = 1;
    profile->time_nanos = 1000;
    uint32_t app = profile_add_mapping(
        profile, &(struct profile_mapping){base, base + 0x1000, 0x40, "/bin/app", "abcd"});
    profile_add_mapping(profile, &(struct profile_mapping){0x10, 0x20, 0, "/lib/unused.so", ""});
    example_location(profile, 0x18, "unused");
    uint32_t root = profile_add_location(
        profile, &(struct profile_location){app, base + 0x110, 0x10, &main_line, 1});
    uint32_t leaf = profile_add_location(
        profile, &(struct profile_location){app, base + 0x220, 0x20, serve_lines, 2});
    uint32_t made_up = example_location(profile, 0x2, "[made up]");
    struct profile_label thread = {"thread", "worker", 0, NULL}, pid = {"pid", NULL, 7, NULL};
    profile_add_sample(profile,
                       &(struct profile_sample){(uint32_t[]){leaf, root}, 2, {3, 300}, &thread, 1});
    profile_add_sample(profile,
                       &(struct profile_sample){(uint32_t[]){made_up, root}, 2, {1, 700}, &pid, 1});
    profile_add_comment(profile, "%d samples\nwere dropped", 2);
    return profile;
}

int64_t example_total(const struct profile *profile, size_t column) {
    int64_t total = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        total += profile->samples[i].values[column];
    return total;
}
