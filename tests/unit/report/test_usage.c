#include "shim/report/memory/usage.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static char root[64];
static struct usage_cgroup cgroup;

static int make_root(void **state) {
    (void)state;
    stpcpy(root, "/tmp/pprofshim-cgroup-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int64_t limit_for(const char *membership) {
    usage_find_cgroup_in(&cgroup, membership, root);
    return cgroup.limit;
}

static void test_the_lowest_limit_above_a_process_counts_with_its_own_use(void **state) {
    (void)state;
    put("pods/memory.max", "9000\n");
    put("pods/pod/memory.max", "5000\n");
    put("pods/pod/memory.current", "4000\n");
    put("pods/pod/memory.stat", "anon 1\nfile 900\ninactive_file 300\nactive_file 500\n");
    put("pods/pod/app:1/memory.max", "max\n");
    put("pods/pod/app:1/memory.current", "10\n");
    assert_int_equal(limit_for("0::/pods/pod/app:1\n"), 5000);
    assert_int_equal(usage_of_cgroup(&cgroup), 3200);
}

static void test_version_1_counts_where_it_has_the_memory_controller(void **state) {
    (void)state;
    put("memory.max", "1\n");
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/job/memory.limit_in_bytes", "7000\n");
    put("memory/job/memory.usage_in_bytes", "6000\n");
    put("memory/job/memory.stat",
        "cache 1\nactive_file 1\ntotal_inactive_file 1000\ntotal_active_file 200\n");
    assert_int_equal(limit_for("0::/\n5:name=memory:/a\n4:cpu,memory,pids:/job\n3:blkio:/\n"),
                     7000);
    assert_int_equal(usage_of_cgroup(&cgroup), 4800);
    assert_int_equal(limit_for("4:memory:/\n0::/\n"), 0);
    assert_int_equal(limit_for("1:name=systemd:/job\n0::/\n"), 1);
}

static void test_a_container_that_sees_only_its_own_cgroup_finds_it(void **state) {
    (void)state;
    put("memory/memory.limit_in_bytes", "8000\n");
    assert_int_equal(limit_for("4:memory:/docker/3f2a\n"), 8000);
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/memory.stat", "cache 1\nhierarchical_memory_limit 5000\n");
    assert_int_equal(limit_for("4:memory:/ecs/task/3f2a\n"), 5000);
}

static void test_no_cgroup_is_no_limit(void **state) {
    (void)state;
    static const char *const memberships[] = {"", "0::/gone\n", "0:", "\n:\n", "4:memory"};
    for (size_t i = 0; i < COUNT_OF(memberships); i++) {
        assert_int_equal(limit_for(memberships[i]), 0);
        assert_int_equal(usage_of_cgroup(&cgroup), 0);
    }
}

#define USAGE_TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        USAGE_TEST(test_the_lowest_limit_above_a_process_counts_with_its_own_use),
        USAGE_TEST(test_version_1_counts_where_it_has_the_memory_controller),
        USAGE_TEST(test_a_container_that_sees_only_its_own_cgroup_finds_it),
        USAGE_TEST(test_no_cgroup_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
