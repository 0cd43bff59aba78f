#include "encoder/gzip.h"
#include "encoder/pprof.h"
#include "tests/unit/support/example.h"
#include "tests/unit/support/supply_test.h"

#include <profile.pb-c.h>
#include <zlib.h>

static struct buffer gunzip(const struct buffer *file) {
    enum { ROOM = 4 << 20 };
    struct buffer plain = {.allocator = &supply.allocator};
    z_stream stream = {.next_in = (Bytef *)file->bytes,
                       .avail_in = file->size,
                       .next_out = (Bytef *)buffer_reserve(&plain, ROOM),
                       .avail_out = ROOM};
    assert_int_equal(inflateInit2(&stream, 16 + MAX_WBITS), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    assert_int_equal(stream.avail_in, 0);
    buffer_resize(&plain, stream.total_out);
    inflateEnd(&stream);
    return plain;
}

static Wire__Profile *as_client_sees(const struct profile *profile) {
    pprof_write(&out, profile, SIZE_MAX, SIZE_MAX);
    struct buffer plain = gunzip(&out);
    Wire__Profile *wire = wire__profile__unpack(NULL, plain.size, (uint8_t *)plain.bytes);
    assert_non_null(wire);
    return wire;
}

TEST(test_equal_samples_are_summed_and_labels_tell_them_apart) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_COUNTS);
    uint32_t location = example_location(profile, 1, "f");
    assert_int_equal(example_location(profile, 1, "f"), location);
    assert_int_not_equal(example_location(profile, 1, "g"), location);
    char name[] = "a";
    struct profile_sample sample = {&location, 1, {2}, &(struct profile_label){"t", name, 0, 0}, 1};
    profile_add_sample(profile, &sample);
    profile_add_sample(profile, &sample);
    name[0] = 'b';
    sample.values[0] = INT64_MAX;
    profile_add_sample(profile, &sample);
    profile_add_sample(profile, &sample);
    assert_int_equal(profile->sample_count, 2);
    assert_int_equal(profile->samples[0].values[0], 4);
    assert_string_equal(profile->samples[0].labels[0].text, "a");
    assert_int_equal(profile->samples[1].values[0], INT64_MAX);
}

TEST(test_text_becomes_utf8_and_is_cut_between_characters) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_COUNTS);
    example_location(profile, 1, "é\xc3");
    assert_string_equal(profile->locations[0].lines[0].name, "é\xef\xbf\xbd");
    while (out.size < 2 * (size_t)PROFILE_LONGEST_TEXT)
        buffer_append_text(&out, "€");
    example_location(profile, 2, out.bytes);
    assert_int_equal(strlen(profile->locations[1].lines[0].name), PROFILE_LONGEST_TEXT / 3 * 3);
}

TEST(test_comments_are_kept_once_and_their_end_is_marked) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_COUNTS);
    for (int i = 0; i < 4 * PROFILE_MAX_COMMENTS; i++)
        profile_add_comment(profile, "%d", i / 2);
    assert_int_equal(profile->comment_count, PROFILE_MAX_COMMENTS);
    assert_string_equal(profile->comments[1], "1");
    assert_non_null(strstr(profile->comments[PROFILE_MAX_COMMENTS - 1], "left out"));
}

TEST(test_columns_are_found_by_name_number_or_default) {
    struct profile *heap = profile_create(&supply.allocator, &EXAMPLE_HEAP);
    assert_int_equal(profile_find_column(heap, NULL), 1);
    assert_int_equal(profile_find_column(heap, "inuse_objects"), 2);
    assert_int_equal(profile_find_column(heap, "3"), 3);
    assert_int_equal(profile_find_column(heap, "4"), -1);
    assert_int_equal(profile_find_column(heap, "cpu"), -1);
    assert_int_equal(profile_find_column(profile_create(&supply.allocator, &EXAMPLE_DELAY), ""), 1);
}

TEST(test_only_what_is_used_is_written_and_numbered_without_gaps) {
    Wire__Profile *wire = as_client_sees(example_profile(&supply.allocator, 0x400000));
    assert_string_equal(wire->strings[0], "");
    assert_int_equal(wire->n_mappings, 1);
    assert_true(wire->mappings[0]->has_functions && wire->mappings[0]->has_line_numbers);
    assert_int_equal(wire->n_locations, 3);
    assert_int_equal(wire->n_functions, 4);
    for (size_t i = 0; i < wire->n_locations; i++) {
        assert_int_equal(wire->locations[i]->id, i + 1);
        assert_int_equal(wire->locations[i]->function_offset, 0);
    }
    for (size_t i = 0; i < wire->n_functions; i++)
        assert_int_equal(wire->functions[i]->id, i + 1);
    assert_int_equal(wire->locations[wire->samples[0]->locations[0] - 1]->address, 0x400220);
    wire__profile__free_unpacked(wire, NULL);
}

TEST(test_a_mapping_claims_only_what_its_locations_have) {
    struct profile *profile = example_profile(&supply.allocator, 0x400000);
    uint32_t bare = profile_add_location(profile, &(struct profile_location){2, 0x11, 0, NULL, 0});
    profile_add_sample(profile, &(struct profile_sample){&bare, 1, {1, 1}, NULL, 0});
    Wire__Profile *wire = as_client_sees(profile);
    assert_int_equal(wire->n_mappings, 2);
    assert_false(wire->mappings[1]->has_functions || wire->mappings[1]->has_filenames ||
                 wire->mappings[1]->has_line_numbers);
    wire__profile__free_unpacked(wire, NULL);
}

TEST(test_a_readable_name_is_not_offered_to_the_demangler) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_COUNTS);
    uint32_t location = example_location(profile, 1, "JS:<anonymous> (app.js)");
    profile_add_sample(profile, &(struct profile_sample){&location, 1, {1}, NULL, 0});
    Wire__Profile *wire = as_client_sees(profile);
    assert_int_not_equal(wire->functions[0]->name, wire->functions[0]->system_name);
    wire__profile__free_unpacked(wire, NULL);
}

TEST(test_a_member_profile_arrives_whole) {
    pprof_write_member(&out, example_profile(&supply.allocator, 0x400000));
    struct profile *read = pprof_read(&supply.allocator, out.bytes, out.size);
    assert_non_null(read);
    const struct profile_location *leaf = &read->locations[read->samples[0].locations[0] - 1];
    assert_int_equal(leaf->function_offset, 0x20);
    assert_string_equal(leaf->lines[1].system_name, "_Z5servev");
    struct buffer again = {.allocator = &supply.allocator};
    pprof_write_member(&again, read);
    assert_int_equal(again.size, out.size);
    assert_memory_equal(again.bytes, out.bytes, out.size);
}

TEST(test_a_profile_that_is_cut_short_is_refused) {
    pprof_write_member(&out, example_profile(&supply.allocator, 0x400000));
    for (size_t size = 0; size < out.size; size++)
        assert_null(pprof_read(&supply.allocator, out.bytes, size));
    assert_false(supply.allocator.failed);
}

TEST(test_many_references_to_a_long_string_are_refused) {
    struct profile *profile = profile_create(&supply.allocator, &EXAMPLE_COUNTS);
    char name[PROFILE_LONGEST_TEXT] = "";
    memset(name, 'n', sizeof name - 1);
    for (int i = 1; i < 2000; i++) {
        uint32_t location = example_location(profile, i, name);
        profile_add_sample(profile, &(struct profile_sample){&location, 1, {1}, NULL, 0});
    }
    pprof_write_member(&out, profile);
    assert_null(pprof_read(&supply.allocator, out.bytes, out.size));
}

TEST(test_gzip_keeps_incompressible_bytes_and_paces) {
    struct buffer noise = {.allocator = &supply.allocator};
    for (uint64_t word = 1; noise.size < (1 << 20); word = word * 6364136223846793005 + 1)
        buffer_append(&noise, &word, sizeof word);
    size_t paces = supply_paces;
    struct gzip *gzip = gzip_start(&out);
    gzip_write(gzip, noise.bytes, noise.size);
    gzip_finish(gzip);
    assert_true(supply_paces - paces >= 16);
    struct buffer plain = gunzip(&out);
    assert_int_equal(plain.size, noise.size);
    assert_memory_equal(plain.bytes, noise.bytes, noise.size);
}

static void write_read_and_write(struct allocator *allocator) {
    struct buffer member = {.allocator = allocator}, file = {.allocator = allocator};
    struct profile *profile = example_profile(allocator, 0x400000);
    if (!profile)
        return;
    pprof_write_member(&member, profile);
    struct profile *read = pprof_read(allocator, member.bytes, member.size);
    pprof_write(&file, read ? read : profile, 1, SIZE_MAX);
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(write_read_and_write) > 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_equal_samples_are_summed_and_labels_tell_them_apart),
        SUPPLY_TEST(test_text_becomes_utf8_and_is_cut_between_characters),
        SUPPLY_TEST(test_comments_are_kept_once_and_their_end_is_marked),
        SUPPLY_TEST(test_columns_are_found_by_name_number_or_default),
        SUPPLY_TEST(test_only_what_is_used_is_written_and_numbered_without_gaps),
        SUPPLY_TEST(test_a_mapping_claims_only_what_its_locations_have),
        SUPPLY_TEST(test_a_readable_name_is_not_offered_to_the_demangler),
        SUPPLY_TEST(test_a_member_profile_arrives_whole),
        SUPPLY_TEST(test_a_profile_that_is_cut_short_is_refused),
        SUPPLY_TEST(test_many_references_to_a_long_string_are_refused),
        SUPPLY_TEST(test_gzip_keeps_incompressible_bytes_and_paces),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
