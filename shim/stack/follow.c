#include "shim/stack/follow.h"

#include "shim/base/arch.h"
#include "shim/base/instruction.h"
#include "shim/process/peek.h"
#include "shim/stack/work_stack.h"

// An instruction takes about 30 ns, so a search ends within 0.2 ms.
enum { MAX_INSTRUCTIONS = 6000, MAX_TARGETS = 256, WORD = sizeof(uintptr_t) };

// An address, as an offset from what a register held where the search began.
struct location {
    enum { NOWHERE, FROM_SP, FROM_FP } base;
    int64_t offset;
};

struct path {
    uintptr_t ip;
    struct location sp, fp;
    struct location stored;   // where this path has saved the frame pointer
    struct location restored; // where it has loaded one that was saved before the search began
    struct location called;   // the stack pointer at its latest call
};

struct search {
    const struct module *module;
    uintptr_t goal; // or 0, to look for a return
    struct path first;
    union rule rule;
    bool is_done;
};

// Each target of a jump starts one path. Those from `next` on have not been followed yet.
struct targets {
    struct path paths[MAX_TARGETS];
    size_t count, next;
};

static struct location shifted(struct location from, int64_t amount) {
    return (struct location){from.base, from.offset + amount};
}

static void add_target(struct targets *targets, struct path path, int32_t distance) {
    path.ip += (uintptr_t)(intptr_t)distance;
    for (size_t i = 0; i < targets->count; i++)
        if (targets->paths[i].ip == path.ip)
            return;
    if (targets->count < MAX_TARGETS)
        targets->paths[targets->count++] = path;
}

static void load_fp(struct path *path, struct location from) {
    if (from.base != path->stored.base || from.offset != path->stored.offset)
        path->restored = from;
    path->fp.base = NOWHERE;
}

static void apply(struct path *path, struct instruction instruction) {
    enum instruction_effect effect = instruction.effect;
    if (effect == INSTRUCTION_SP_FROM_FP || effect == INSTRUCTION_LEAVES)
        path->sp = shifted(path->fp, instruction.amount);
    if (effect == INSTRUCTION_POPS_FP || effect == INSTRUCTION_LEAVES) {
        load_fp(path, path->sp);
        path->sp.offset += WORD;
    } else if (effect == INSTRUCTION_PUSHES_FP) {
        path->stored = path->sp = shifted(path->sp, -WORD);
    } else if (effect == INSTRUCTION_STORES_FP) {
        path->stored = shifted(path->sp, instruction.amount);
    } else if (effect == INSTRUCTION_LOADS_FP) {
        load_fp(path, shifted(path->sp, instruction.amount));
    } else if (effect == INSTRUCTION_FP_FROM_SP) {
        path->fp = shifted(path->sp, instruction.amount);
    } else if (effect == INSTRUCTION_MOVES_SP) {
        path->sp.offset += instruction.amount;
    } else if (effect == INSTRUCTION_LOSES_SP) {
        path->sp.base = NOWHERE;
    } else if (effect == INSTRUCTION_CALL) {
        path->called = path->sp;
    }
}

// A call that never returns may be followed by another function, whose return is not ours. The
// stack is aligned to 16 bytes at a call and not at a return, which gives that away.
static bool is_own_return(const struct path *path) {
    return path->sp.base != NOWHERE && path->sp.offset >= 0 && path->sp.offset % WORD == 0 &&
           path->sp.offset < INT32_MAX / 2 &&
           (path->called.base != path->sp.base ||
            (path->sp.offset - path->called.offset) % 16 == 8);
}

static union rule rule_at_return(const struct path *path) {
    if (ARCH_HAS_LINK_REGISTER)
        return (union rule){.kind = RULE_FOLLOWED};
    int64_t size = path->sp.offset + WORD, slot = (size - path->restored.offset) / WORD;
    bool is_saved = path->restored.base == path->sp.base && slot > 1 && slot <= UINT8_MAX;
    return (union rule){.frame_size = (uint32_t)size |
                                      (path->sp.base == FROM_FP ? RULE_FROM_FRAME_POINTER : 0),
                        .return_slot = 1,
                        .fp_slot = is_saved ? (uint8_t)slot : 0,
                        .kind = RULE_FOLLOWED};
}

// False at the end of the path.
static bool step(struct search *search, struct targets *targets, struct path *path) {
    uint8_t code[2 * INSTRUCTION_LONGEST] = {0};
    if (path->ip == search->goal) {
        search->is_done = path->fp.base == FROM_SP;
        return false;
    }
    if (path->ip < search->module->code_start || path->ip >= search->module->code_limit)
        return false;
    size_t left = search->module->code_limit - path->ip;
    if (!peek_copy(path->ip, code, left < INSTRUCTION_LONGEST ? left : INSTRUCTION_LONGEST))
        return false;
    struct instruction instruction = instruction_decode(code);
    enum instruction_effect effect = instruction.effect;
    path->ip += instruction.length;
    apply(path, instruction);
    if (effect == INSTRUCTION_JUMP || effect == INSTRUCTION_BRANCH)
        add_target(targets, *path, instruction.amount);
    if (effect == INSTRUCTION_RETURN && !search->goal && is_own_return(path)) {
        search->rule = rule_at_return(path);
        search->is_done = true;
    }
    return effect != INSTRUCTION_JUMP && effect != INSTRUCTION_RETURN &&
           effect != INSTRUCTION_DEAD_END;
}

static void run(void *argument) {
    struct search *search = argument;
    struct targets targets;
    targets.count = targets.next = 0;
    add_target(&targets, search->first, 0);
    for (int steps = 0; !search->is_done && targets.next < targets.count;)
        for (struct path path = targets.paths[targets.next++];
             steps++ < MAX_INSTRUCTIONS && step(search, &targets, &path);)
            ;
}

union rule follow_to_return(const struct module *module, uintptr_t ip, bool is_after_call) {
    struct search search = {
        module,
        .first = {ip, {FROM_SP, 0}, {FROM_FP, 0}, .called.base = is_after_call ? FROM_SP : NOWHERE},
        .rule.kind = RULE_FRAME_POINTER};
    if (ARCH_HAS_LINK_REGISTER && is_after_call)
        return search.rule;
    return work_stack_call(run, &search) ? search.rule : (union rule){.kind = RULE_UNKNOWN};
}

bool follow_has_frame_at(const struct module *module, uintptr_t start, uintptr_t ip) {
    struct search search = {module, ip, .first = {start, .sp = {FROM_SP, 0}}};
    return work_stack_call(run, &search) && search.is_done;
}
