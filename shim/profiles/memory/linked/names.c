#include "shim/profiles/memory/linked/names.h"

enum {
    JE = NAMES_JEMALLOC,
    TC = NAMES_TCMALLOC,
    MI = NAMES_MIMALLOC,
    HEAP = NAMES_HEAP,
    REDIS = NAMES_REDIS,
    CXX = NAMES_CXX,
    STANDARD = NAMES_LIBC | JE | TC | MI,
};

const struct calls_form names_free = {.block = 1};

// Each list has a space after each word.
static const struct row {
    const char *stems;
    unsigned families;
    struct calls_form form;
} rows[] = {
    {"valloc pvalloc mallocx ", STANDARD, {.size = 1}},
    {"malloc ", STANDARD | HEAP | REDIS, {.size = 1}},
    {"zalloc alloc_new ", MI | HEAP, {.size = 1}},
    {"new ", TC | MI, {.size = 1}},
    {"nwm nam ", CXX, {.size = 1}},
    {"calloc ", REDIS, {.size = 1}},
    {"calloc_num ", REDIS, {.count = 1, .size = 2}},
    {"calloc ", STANDARD | HEAP, {.count = 1, .size = 2}},
    {"mallocn new_n alloc_new_n ", MI | HEAP, {.count = 1, .size = 2}},
    {"memalign aligned_alloc ", STANDARD, {.size = 2}},
    {"posix_memalign ", STANDARD, {CALLS_STORES, .size = 3}},
    {"strdup ", NAMES_LIBC | MI | HEAP | REDIS, {CALLS_COPIES, .block = 1}},
    {"strndup ", NAMES_LIBC | MI | HEAP, {CALLS_COPIES, .block = 1, .size = 2}},
    {"reallocarray ", STANDARD, {.block = 1, .count = 2, .size = 3}},
    {"reallocn recalloc new_reallocn aligned_recalloc aligned_offset_recalloc ",
     MI | HEAP,
     {.block = 1, .count = 2, .size = 3}},
    {"realloc reallocf rallocx ", STANDARD | HEAP | REDIS, {.block = 1, .size = 2}},
    {"rezalloc new_realloc ", MI | HEAP, {.block = 1, .size = 2}},
    {"realloc_usable_internal ", REDIS, {.block = 1, .size = 2}},
    {"xallocx ", JE, {CALLS_IN_PLACE, .block = 1, .size = 2}},
    {"cfree ", TC | MI, {.block = 1}},
    {"free free_sized free_aligned_sized dallocx sdallocx ", STANDARD | REDIS, {.block = 1}},
    {"delete ", TC, {.block = 1}},
    {"dlPv daPv ", CXX, {.block = 1}},
    {"destroy ", HEAP, {.kind = CALLS_DESTROYS_HEAP}},
};

// None changes which argument is the block or the size. Only a free has those of the second list:
// malloc_usable_size allocates nothing.
static const char words[] =
    "_aligned _at _small _nothrow array _hot_cold _skip_new_handler _usable "
    "_with_usize _with_flags _no_tcache "
    "RKSt9nothrow_t St11align_val_t 12__hot_cold_t ";
static const char words_of_frees[] = "_sized _size _with_size _noflags m ";

// What a compiler adds to the name of a function that it has renamed, and to that of a copy, which
// may lack some of the arguments.
static const char renamings[] = ".lto_priv. .llvm. .localalias ";
static const char copies[] = ".part. .isra. .constprop. ";

static const char *skip_word(const char *text, const char *list) {
    for (size_t length; *list; list += length + 1) {
        length = strcspn(list, " ");
        if (strncmp(text, list, length) == 0)
            return text + length;
    }
    return NULL;
}

static const struct calls_form *match_rest(const struct names_prefix *prefix,
                                           const struct calls_form *form, const char *rest) {
    bool is_copy = false, frees = form->block && form->kind == CALLS_PLAIN;
    // With no prefix, malloc_aligned could be anyone's.
    for (const char *next; prefix->length && *rest; rest = next)
        if (!(next = skip_word(rest, words)) &&
            !(frees && !form->size && (next = skip_word(rest, words_of_frees))))
            break;
    for (const char *next; *rest; rest = next + strspn(next, "0123456789")) {
        if ((next = skip_word(rest, copies)))
            is_copy = true;
        else if (!(next = skip_word(rest, renamings)))
            return NULL;
    }
    return !is_copy ? form : frees && prefix->family != NAMES_HEAP ? &names_free : NULL;
}

const struct calls_form *names_match(const struct names_prefix *prefix, const char *name) {
    if (strncmp(name, prefix->text, prefix->length) != 0)
        return NULL;
    name += prefix->length;
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        size_t length;
        for (const char *stem = row->stems; row->families & prefix->family && *stem;
             stem += length + 1) {
            length = strcspn(stem, " ");
            const struct calls_form *form = *stem == *name && strncmp(name, stem, length) == 0
                                                ? match_rest(prefix, &row->form, name + length)
                                                : NULL;
            if (form)
                return form;
        }
    }
    return NULL;
}
