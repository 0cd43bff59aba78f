#include "shim/stack/cfi.h"

#include "shim/process/peek.h"
#include "shim/stack/cfi_tables.h"
#include "shim/stack/work_stack.h"

#include <libunwind.h>
#include <string.h>

// libunwind's public headers leave these out. unw_step is dwarf_step, followed by guesses that
// depend on the version and that would pass for rules.
#define dwarf_step UNW_OBJ(dwarf_step)
#define dwarf_search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int dwarf_step(unw_cursor_t *cursor);
int dwarf_search_unwind_table(unw_addr_space_t space, unw_word_t address, unw_dyn_info_t *table,
                              unw_proc_info_t *entry, int wants_rules, void *argument);

// What libunwind calls for the records that it needs during one step.
#define POOL_FUNCTION(name) UNW_PASTE(UNW_PASTE(_UI, UNW_TARGET), __mempool_##name)
void POOL_FUNCTION(init)(size_t *pool, size_t record_size, size_t reserve);
void *POOL_FUNCTION(alloc)(const size_t *pool);
void POOL_FUNCTION(free)(const size_t *pool, void *record);

// Enough for 16 nested DW_CFA_remember_state on arm64. Compilers use one.
#define POOL_SIZE (16 * KIB)

// An unwind entry is a program that may loop for ever. The longest real ones need a tenth as many
// reads.
enum { MAX_READS = 200000 };

// To learn a rule we step once with a tag in place of each register, and see where the tags end up.
// A tag can't be mistaken for an address. Its upper bits name the register, and its lower bits can
// take an offset either way. A load from a tag gives that tag with TAG_LOADED set.
#define TAG_BASE UINT64_C(0x7a00000080000000)
#define TAG_LOADED (UINT64_C(1) << 40)
enum { TAG_REGISTER_SHIFT = 48, TAG_MARK_SHIFT = 56 };

// The one layout of .eh_frame_hdr that linkers write.
struct unwind_index {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    int32_t frames;
    uint32_t count;
};
enum { ENCODING_UNSIGNED_4 = 0x03, ENCODING_SIGNED_4 = 0x0b, ENCODING_FROM_INDEX = 0x30 };

static unw_addr_space_t address_space;

// Records are freed in reverse order, so they are taken from an array in the frame of `step`, from
// its end. libunwind's own pool would cost a lock, which a fork could find held.
static THREAD_LOCAL char *pool_start, *pool_top;

void POOL_FUNCTION(init)(size_t *pool, size_t record_size, size_t reserve) {
    (void)reserve;
    *pool = (record_size + sizeof(max_align_t) - 1) / sizeof(max_align_t) * sizeof(max_align_t);
}

void *POOL_FUNCTION(alloc)(const size_t *pool) {
    return (size_t)(pool_top - pool_start) >= *pool ? pool_top -= *pool : NULL;
}

void POOL_FUNCTION(free)(const size_t *pool, void *record) {
    pool_top = (char *)record + *pool;
}

// One call of libunwind, and what our accessors need during it.
struct cfi_call {
    const struct module *module;
    struct registers registers; // before, and after
    uintptr_t context;
    bool is_tagged;

    struct peek peek;
    struct cfi_extent function; // 0 if there is no entry
    bool loads_twice;           // a loaded value was used as an address, which a rule can't express
    bool lacks_tables;          // a part of the module could not be read, so nothing is learned
    unsigned reads;
    int result;
};

static uintptr_t tag_of(int number) {
    return TAG_BASE | (uintptr_t)number << TAG_REGISTER_SHIFT;
}

static bool is_tag(uintptr_t value) {
    return value >> TAG_MARK_SHIFT == TAG_BASE >> TAG_MARK_SHIFT;
}

static bool read_word(struct cfi_call *call, uintptr_t address, unw_word_t *value) {
    call->peek.has_failed = false;
    *value = peek_word(&call->peek, address);
    if (call->peek.has_failed && address >= call->module->header && address < call->module->end)
        call->lacks_tables = true;
    return !call->peek.has_failed;
}

// The table that the linker made; empty if it made none.
static struct cfi_table find_index(struct cfi_call *call) {
    uintptr_t header = call->module->unwind_index;
    struct unwind_index index;
    bool is_read = peek_copy(header, &index, sizeof index);
    call->lacks_tables |= header && !is_read;
    if (!is_read || index.version != 1 || index.count_encoding != ENCODING_UNSIGNED_4 ||
        index.table_encoding != (ENCODING_FROM_INDEX | ENCODING_SIGNED_4))
        return (struct cfi_table){0};
    return (struct cfi_table){header, (const void *)(header + sizeof index), index.count};
}

static bool search(struct cfi_call *call, struct cfi_table table, int format, uintptr_t address,
                   unw_proc_info_t *entry, int wants_rules) {
    unw_dyn_info_t described = {
        .start_ip = call->module->code_start,
        .end_ip = call->module->code_limit,
        .format = format,
        .u.rti = {.segbase = table.entries,
                  .table_data = (uintptr_t)table.rows,
                  .table_len = table.count},
    };
    return table.count && dwarf_search_unwind_table(address_space, address, &described, entry,
                                                    wants_rules, call) >= 0;
}

static int find_entry(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *entry,
                      int wants_rules, void *argument) {
    (void)space;
    struct cfi_call *call = argument;
    if (address < call->module->code_start || address >= call->module->code_limit)
        return -UNW_EINVAL;
    bool is_found =
        search(call, find_index(call), UNW_INFO_FORMAT_REMOTE_TABLE, address, entry, wants_rules);
    const struct cfi_tables *others = is_found ? NULL : cfi_tables_of(call->module);
    for (size_t i = 0; others && !is_found && i < COUNT_OF(others->tables); i++)
        is_found =
            search(call, others->tables[i], UNW_INFO_FORMAT_IP_OFFSET, address, entry, wants_rules);
    if (!is_found)
        return -UNW_EINVAL;
    call->function = (struct cfi_extent){entry->start_ip, entry->end_ip};
    return 0;
}

static void release_entry(unw_addr_space_t space, unw_proc_info_t *entry, void *argument) {
    (void)space, (void)entry, (void)argument;
}

static int find_registered(unw_addr_space_t space, unw_word_t *list, void *argument) {
    (void)space, (void)argument;
    *list = 0;
    return -UNW_ENOINFO;
}

static int read_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writes,
                       void *argument) {
    (void)space;
    struct cfi_call *call = argument;
    if (writes || ++call->reads > MAX_READS)
        return -UNW_EINVAL;
    if (!call->is_tagged || !is_tag(address))
        return read_word(call, address, value) ? 0 : -UNW_EINVAL;
    call->loads_twice |= (address & TAG_LOADED) != 0;
    *value = address | TAG_LOADED;
    return 0;
}

static int read_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int writes,
                         void *argument) {
    const struct cfi_call *call = argument;
    if (writes)
        return -UNW_EREADONLYREG;
    if (number == ARCH_DWARF_IP)
        *value = call->registers.ip;
    else if (call->is_tagged)
        *value = tag_of(number);
    else if (number == ARCH_DWARF_SP)
        *value = call->registers.sp;
    else if (number == ARCH_DWARF_FP)
        *value = call->registers.fp;
    else if (call->context && number >= 0 && number < ARCH_DWARF_COUNT)
        return read_memory(space, call->context + arch_register_offset(number), value, 0, argument);
    else
        return -UNW_EBADREG;
    return 0;
}

static void step(void *argument) {
    struct cfi_call *call = argument;
    unw_cursor_t cursor;
    _Alignas(max_align_t) char pool[POOL_SIZE];
    pool_start = pool;
    pool_top = pool + sizeof pool;
    call->result = unw_init_remote(&cursor, address_space, call);
    if (call->result >= 0)
        call->result = dwarf_step(&cursor);
    pool_start = pool_top = NULL;
    if (call->result <= 0)
        return;
    struct registers caller = {0};
    unw_get_reg(&cursor, UNW_REG_IP, &caller.ip);
    unw_get_reg(&cursor, ARCH_DWARF_SP, &caller.sp);
    unw_get_reg(&cursor, ARCH_DWARF_FP, &caller.fp);
    call->registers = caller;
}

static bool run(struct cfi_call *call) {
    peek_open(&call->peek);
    bool has_run = address_space && work_stack_call(step, call);
    peek_close(&call->peek);
    return has_run;
}

// Fills in where `value` was saved, counted from `origin`. False if that doesn't fit a rule.
static bool find_slot(uintptr_t value, int own_register, uintptr_t origin, bool upward,
                      uint8_t *slot) {
    if (own_register >= 0 && value == tag_of(own_register))
        return true;
    uintptr_t address = value ^ TAG_LOADED;
    uintptr_t distance = upward ? address - origin + sizeof value : origin - address;
    *slot = (uint8_t)(distance / sizeof value);
    return *slot != 0 && *slot * sizeof value == distance;
}

static union rule decode(const struct registers *caller) {
    for (unsigned flags = 0; flags <= RULE_FLAGS; flags++) {
        bool upward = flags & RULE_FROM_BOTTOM;
        uintptr_t base = tag_of(flags & RULE_FROM_FRAME_POINTER ? ARCH_DWARF_FP : ARCH_DWARF_SP);
        uintptr_t size = caller->sp - base, origin = upward ? base : caller->sp;
        union rule rule = {.frame_size = (uint32_t)size | flags, .kind = RULE_OFFSETS};
        if (!(flags & RULE_MAY_UNLOAD) && size <= INT32_MAX && !(size & RULE_FLAGS) &&
            find_slot(caller->ip, ARCH_DWARF_LINK, origin, upward, &rule.return_slot) &&
            find_slot(caller->fp, ARCH_DWARF_FP, origin, upward, &rule.fp_slot))
            return rule;
    }
    return (union rule){.kind = RULE_INTRICATE};
}

union rule cfi_learn(const struct module *module, uintptr_t address) {
    struct cfi_call call = {module, {.ip = address}, .is_tagged = true};
    if (!run(&call) || call.lacks_tables)
        return (union rule){.kind = RULE_UNKNOWN};
    if (!call.function.start || call.reads > MAX_READS)
        return (union rule){.kind = RULE_FRAME_POINTER};
    if (call.result == 0)
        return (union rule){.kind = RULE_OUTERMOST};
    return call.result < 0 || call.loads_twice ? (union rule){.kind = RULE_INTRICATE}
                                               : decode(&call.registers);
}

struct cfi_extent cfi_function_at(const struct module *module, uintptr_t address) {
    struct cfi_call call = {module, {.ip = address}, .is_tagged = true};
    return run(&call) ? call.function : (struct cfi_extent){0};
}

bool cfi_step(const struct module *module, uintptr_t address, struct registers *registers,
              uintptr_t context) {
    struct cfi_call call = {module, *registers, .context = context};
    call.registers.ip = address;
    if (!run(&call) || call.result <= 0)
        return false;
    *registers = call.registers;
    return true;
}

void cfi_load(void) {
    unw_accessors_t accessors = {
        .find_proc_info = find_entry,
        .put_unwind_info = release_entry,
        .get_dyn_info_list_addr = find_registered,
        .access_mem = read_memory,
        .access_reg = read_register,
    };
    // A new space caches nothing.
    address_space = unw_create_addr_space(&accessors, 0);
    // The first call sets libunwind up, under its only lock.
    unw_get_accessors(address_space);
}
