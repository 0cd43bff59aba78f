#include "shim/server/http/query.h"
#include "tests/unit/support/request_text.h"
#include "tests/unit/support/supply_test.h"

#define POST "POST /symbol HTTP/1.1\r\n"
#define CHUNKED POST "Transfer-Encoding: Chunked\r\n\r\n"

static struct request feed(const char *text, size_t step) {
    return request_text_read(&supply.allocator, (struct request_text){text, strlen(text), step});
}

static struct request parse(const char *text) {
    return feed(text, strlen(text));
}

TEST(test_a_request_is_the_same_however_it_is_cut_up) {
    const char *text = "\r\nPOST /a/b?c=d?e HTTP/1.1\r\nhOsT:\t here \r\nOther: x\n"
                       "Transfer-Encoding: chunked\r\n\r\n"
                       "3;note\r\n0x1\r\nA\r\n+123456789\r\n0\r\nTrailer: y\r\n\r\nGET / HTTP/1.1";
    for (size_t step = 1; step <= strlen(text); step++) {
        struct request request = feed(text, step);
        assert_int_equal(request.status, 0);
        assert_string_equal(request.method, "POST");
        assert_string_equal(request.path, "/a/b");
        assert_string_equal(request.query, "c=d?e");
        assert_string_equal(request.headers[HEADER_HOST], "here");
        assert_null(request.headers[HEADER_ORIGIN]);
        assert_string_equal(buffer_text(&request.body), "0x1+123456789");
    }
}

TEST(test_a_body_ends_at_its_length) {
    assert_string_equal(parse(POST "Content-Length: 4\r\n\r\nabc").refusal,
                        "The request was cut short");
    struct request request = parse(POST "Content-Length: 2\r\n\r\nabc");
    assert_int_equal(request.status, 0);
    assert_string_equal(buffer_text(&request.body), "ab");
}

TEST(test_a_proxy_may_send_the_whole_url) {
    assert_string_equal(parse("GET http://here:1/debug/pprof/?a HTTP/1.0\n\n").path,
                        "/debug/pprof/");
    assert_string_equal(parse("GET http://here HTTP/1.0\n\n").path, "/");
}

TEST(test_a_path_s_escapes_are_decoded_unless_they_would_change_its_meaning) {
    assert_string_equal(parse("GET /%68%65a%70%2e?%68 HTTP/1.0\n\n").path, "/heap.");
    assert_string_equal(parse("GET /%2F%0d%0A%00%2568%6%zz% HTTP/1.0\n\n").path,
                        "/%2F%0d%0A%00%2568%6%zz%");
}

TEST(test_each_fault_has_its_status) {
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        {"GET /\r\n\r\n", 400},
        {"GET / HTTP/2.0\r\n\r\n", 400},
        {"GET heap HTTP/1.1\r\n\r\n", 400},
        {"GET /a\rLocation:b HTTP/1.1\r\n\r\n", 400},
        {POST "No colon\r\n\r\n", 400},
        {POST "Content-Length : 1\r\n\r\n", 400},
        {POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400},
        {POST "Content-Length: +1\r\n\r\n", 400},
        {POST "Content-Length: 8388609\r\n\r\n", 413},
        {POST "Content-Length: 18446744073709551617\r\n\r\n", 413},
        {POST "Transfer-Encoding: gzip\r\n\r\n", 501},
        {CHUNKED "x\r\n", 400},
        {CHUNKED "1\r\nab\r\n", 400},
        {CHUNKED "1\r\na\r\n800000\r\n", 413},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct request request = parse(cases[i].text);
        assert_string_not_equal(request.refusal, "The request was cut short");
        assert_int_equal(request.status, cases[i].status);
    }
}

TEST(test_a_head_may_fill_its_limit_exactly) {
    for (size_t over = 0; over <= 1; over++) {
        buffer_resize(&out, 0);
        int padding = (int)(REQUEST_LARGEST_HEAD + over - strlen(POST "X:\r\n\r\n"));
        buffer_format(&out, POST "X:%*s\r\n\r\n", padding, "x");
        assert_int_equal(parse(out.bytes).status, over ? 431 : 0);
    }
}

TEST(test_paths_are_cleaned_as_go_cleans_them) {
    static const char *const cases[][2] = {
        {"/", "/"},           {"//a///b", "/a/b"},   {"/a/b/", "/a/b/"},
        {"/a/./b", "/a/b"},   {"/a/b/../c", "/a/c"}, {"/../../a", "/a"},
        {"/a/...", "/a/..."}, {"/a/.b", "/a/.b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(request_clean_path(&supply.allocator, cases[i][0]), cases[i][1]);
}

TEST(test_only_another_site_s_page_is_cross_site) {
    static const struct {
        const char *headers;
        bool is_cross_site;
    } cases[] = {
        {"", false},
        {"Host: here:1\nOrigin: https://HERE:1\n", false},
        {"Host: here:1\nOrigin: null\nX-Requested-With: pprofshim\n", false},
        {"Host: here\nOrigin: http://here\n", true},
        {"Host: [::1]\nOrigin: http://[::1]\n", true},
        {"X-Requested-With: pprofshim\nSec-Fetch-Site: cross-site\n", true},
        {"Origin: https://proxy\nSec-Fetch-Site: same-origin\n", false},
        {"Host: here:1\nOrigin: http://here:2\n", true},
        {"Origin: null\n", true},
        {"Host: here:1\nOrigin: http://here:1\nSec-Fetch-Site: same-site\n", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer_resize(&out, 0);
        buffer_format(&out, POST "%s\n", cases[i].headers);
        struct request request = parse(out.bytes);
        assert_int_equal(request_is_cross_site(&request), cases[i].is_cross_site);
    }
}

TEST(test_a_form_is_decoded_and_its_first_value_counts) {
    struct query query = {.allocator = &supply.allocator};
    assert_null(query_add_form(&query, "a=1+%4B&&b&c=80%&%64=%00&a=2&e=%22x%22\r\n"));
    assert_string_equal(query_get(&query, "a"), "1 K");
    assert_null(query_get(&query, "b"));
    assert_string_equal(query_get(&query, "c"), "80%");
    assert_string_equal(query_get(&query, "d"), "?");
    assert_string_equal(query_get(&query, "e"), "x");
    for (size_t i = query.count; i < QUERY_MAX; i++)
        assert_null(query_add_form(&query, "f=1"));
    assert_non_null(query_add_form(&query, "f=1"));
    assert_non_null(query_add_json(&query, "{\"f\":1}"));
}

TEST(test_json_is_a_flat_object) {
    struct query query = {.allocator = &supply.allocator};
    assert_null(query_add_json(&query, " { \"a\" : 1e3,\n\"b\":\"64 KiB\", \"c\":false}\n"));
    assert_string_equal(query_get(&query, "a"), "1e3");
    assert_string_equal(query_get(&query, "b"), "64 KiB");
    assert_string_equal(query_get(&query, "c"), "false");
    assert_null(query_add_json(&query, "{}"));
    static const char *const faulty[] = {"{",          "{\"a\"}",          "{\"a\":}",
                                         "{\"a\":1,}", "{\"a\":[1]}",      "{\"a\":\"1}",
                                         "{} {}",      "{\"a\":1 \"b\":2}"};
    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        assert_non_null(query_add_json(&query, faulty[i]));
}

static void parse_everything(struct allocator *allocator) {
    static const char text[] = CHUNKED "7\r\n{\"a\":1}\r\n0\r\n\r\n";
    struct query query = {.allocator = allocator};
    struct request request =
        request_text_read(allocator, (struct request_text){text, sizeof text - 1, SIZE_MAX});
    assert_int_equal(request.status, allocator->failed ? 503 : 0);
    request_clean_path(allocator, "/a/../b/");
    query_add_form(&query, "b=2");
    query_add_json(&query, buffer_text(&request.body));
    query_get(&query, "a");
}

TEST(test_any_allocation_may_fail) {
    assert_true(supply_fail_each(parse_everything) > 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SUPPLY_TEST(test_a_request_is_the_same_however_it_is_cut_up),
        SUPPLY_TEST(test_a_body_ends_at_its_length),
        SUPPLY_TEST(test_a_proxy_may_send_the_whole_url),
        SUPPLY_TEST(test_a_path_s_escapes_are_decoded_unless_they_would_change_its_meaning),
        SUPPLY_TEST(test_each_fault_has_its_status),
        SUPPLY_TEST(test_a_head_may_fill_its_limit_exactly),
        SUPPLY_TEST(test_paths_are_cleaned_as_go_cleans_them),
        SUPPLY_TEST(test_only_another_site_s_page_is_cross_site),
        SUPPLY_TEST(test_a_form_is_decoded_and_its_first_value_counts),
        SUPPLY_TEST(test_json_is_a_flat_object),
        SUPPLY_TEST(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
