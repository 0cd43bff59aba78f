#include "shim/report/library_frames.h"

#include "shim/runtimes/runtimes.h"
#include "shim/support/path.h"

#include <string.h>
#include <strings.h>

// Each list is of words with a space after each.
static const char libraries[] =
    "libc.so libc-2. libc.musl ld-musl ld-linux ld-2. libpthread "
    "libstdc++ libc++ libgcc_s libstd- libjemalloc libtcmalloc "
    "libmimalloc libabsl_ libtbb libnsync libglib-2. libgomp libomp. libboost_ libfolly "
    "liburing ";
static const char prefixes[] =
    "std:: __gnu_cxx:: __cxxabiv1:: __gthread_ __cxa_ core:: alloc:: "
    "hashbrown:: __rust __rdl_ __rg_ absl:: AbslInternal tbb:: folly:: "
    "boost:: nsync:: nsync_ parking_lot:: parking_lot_core:: lock_api:: "
    "uv_mutex_ uv_rwlock_ uv_cond_ uv_sem_ uv_barrier_ uv__sem_ "
    "mi_heap_ mi_theap_ _mi_heap_ _mi_theap_ mi_new mi_try_new tcmalloc:: ";

// A wrapper's name has at least one of allocator_words, and otherwise only wrapper_words. So
// `ztrymalloc_usable` is a wrapper, and `malloc_a_page` and `grow_by_realloc` are the program's
// own.
static const char allocator_words[] =
    "allocsetalloclarge allocset malloc calloc realloc memalign strndup strdup alloc ";
static const char wrapper_words[] =
    "memorycontext internal extended tracked wrapped wrapper checked counted aligned "
    "sqlite3 crypto usable noscan abort array utils check fatal cache flags "
    "util safe must wrap zero impl fail with size ngx num apr try mem raw app die new dup lib hi "
    "valkey posix rjem av my perl sys x264 x265 "
    "or no je tc mi pg py db re x z e s g l p n 0 _ ";

static const char *skip_word(const char *text, const char *list, bool ignores_case) {
    for (size_t length; *list; list += length + 1) {
        length = strcspn(list, " ");
        if ((*list == *text || (ignores_case && *list == (*text | ('a' - 'A')))) &&
            (ignores_case ? strncasecmp : strncmp)(text, list, length) == 0)
            return text + length;
    }
    return NULL;
}

// What follows a name's last scope, without counting those in its arguments.
static const char *skip_scopes(const char *name) {
    int depth = 0;
    for (const char *next = name; *next; next++) {
        depth += (*next == '<' || *next == '(') - (*next == '>' || *next == ')');
        name = *next == ':' && depth == 0 ? next + 1 : name;
    }
    return name;
}

static bool is_wrapper(const char *name) {
    bool allocates = false;
    for (const char *rest, *next = skip_scopes(name); !strchr("<( ", *next); next = rest) {
        if ((rest = skip_word(next, allocator_words, true)))
            allocates = true;
        else if (!(rest = skip_word(next, wrapper_words, true)))
            return false;
    }
    return allocates;
}

// In Rust's `<Type as Trait>::method`, the type says whose code it is, unless it is generic.
static bool has_standard_name(const char *name) {
    const char *type = name + strspn(name, "<&*[");
    type += strncmp(type, "mut ", 4) == 0 ? 4 : 0;
    const char *trait = *name == '<' ? strstr(type, " as ") : NULL;
    bool is_generic = trait && !memchr(type, ':', (size_t)(trait - type));
    return skip_word(is_generic ? trait + 4 : type, prefixes, false) ||
           strncmp(name, "operator new", strlen("operator new")) == 0;
}

static bool has_standard_file(const char *file) {
    return (strstr(file, "/c++/") && strstr(file, "include/")) ||
           (strstr(file, "/rustc") && strstr(file, "/library/"));
}

static bool is_library(const struct profile *profile, const struct profile_location *location,
                       const struct profile_line *line) {
    if (!location->mapping)
        return runtimes_is_library(line->file, NULL);
    const char *path = profile->mappings[location->mapping - 1].path;
    const char *name = path_base_name(path);
    return runtimes_is_library(path, name) || has_standard_name(line->name) ||
           skip_word(name, libraries, false) || has_standard_file(line->file);
}

size_t library_frames_count(const struct profile *profile,
                            const struct profile_location *location) {
    size_t count = 0;
    while (count < location->line_count &&
           (is_library(profile, location, &location->lines[count]) ||
            (location->mapping && is_wrapper(location->lines[count].name))))
        count++;
    return count;
}
