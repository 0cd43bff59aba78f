#include "shim/runtimes/node/api.h"

#include <string.h>

struct v8_api v8_api;

#define ISOLATE "_ZN2v87Isolate"
#define CALLBACK "CallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_"
#define HANDLES "_ZN2v812api_internal"

static const struct {
    void *function;
    const char *name;
    bool is_optional;
} symbols[] = {
    {&v8_api.current_isolate, ISOLATE "13TryGetCurrentEv", false},
    {&v8_api.request_interrupt, ISOLATE "16RequestInterruptEPFvPS0_PvES2_", false},
    {&v8_api.current_context, ISOLATE "17GetCurrentContextEv", false},
    {&v8_api.environment_of, "_ZN4node21GetCurrentEnvironmentEN2v85LocalINS0_7ContextEEE", false},
    {&v8_api.add_cleanup_hook, "_ZN4node25AddEnvironmentCleanupHookEPN2v87IsolateEPFvPvES3_",
     false},
    {&v8_api.read_statistics, ISOLATE "17GetHeapStatisticsEPNS_14HeapStatisticsE", false},
    {&v8_api.read_space, ISOLATE "22GetHeapSpaceStatisticsEPNS_19HeapSpaceStatisticsEm", false},
    {&v8_api.add_prologue, ISOLATE "21AddGCPrologue" CALLBACK "S2_", false},
    {&v8_api.add_epilogue, ISOLATE "21AddGCEpilogue" CALLBACK "S2_", false},
    {&v8_api.remove_prologue, ISOLATE "24RemoveGCPrologue" CALLBACK, false},
    {&v8_api.remove_epilogue, ISOLATE "24RemoveGCEpilogue" CALLBACK, false},
    {&v8_api.heap_profiler, ISOLATE "15GetHeapProfilerEv", false},
    {&v8_api.start_sampler,
     "_ZN2v812HeapProfiler25StartSamplingHeapProfilerEmiNS0_13SamplingFlagsE", false},
    {&v8_api.stop_sampler, "_ZN2v812HeapProfiler24StopSamplingHeapProfilerEv", false},
    {&v8_api.handle_from_value, HANDLES "18GlobalizeReferenceEPNS_8internal7IsolateEm", true},
    {&v8_api.handle_from_slot, HANDLES "18GlobalizeReferenceEPNS_8internal7IsolateEPm", true},
    {&v8_api.make_weak, HANDLES "8MakeWeakEPPm", false},
    {&v8_api.dispose, HANDLES "13DisposeGlobalEPm", false},
};

bool v8_api_find(const struct exports *exports) {
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        uintptr_t address = exports_find(exports, symbols[i].name).address;
        if (!address && !symbols[i].is_optional)
            return false;
        memcpy(symbols[i].function, &address, sizeof address);
    }
    return v8_api.handle_from_value || v8_api.handle_from_slot;
}

int64_t v8_api_young_size(struct v8_isolate *isolate) {
    struct v8_space space;
    for (size_t index = 0; v8_api.read_space(isolate, &space, index); index++)
        if (strcmp(space.name, "new_space") == 0)
            return space.used;
    return 0;
}

// The first words of a HeapProfiler. It finds its heap through the map of objects' ids.
enum { PROFILER_IDS = 1, PROFILER_SNAPSHOTS_END = 3, PROFILER_KNOWN_WORDS };

// The observer lies within this many words of a SamplingHeapProfiler's start. It has its virtual
// table, the rate, and a pointer back.
enum { OBSERVER_SEARCH = 8 };

bool v8_api_start_sampler(struct v8_sampler *sampler, struct v8_isolate *isolate) {
    uintptr_t *profiler = sampler->profiler, *made = NULL;
    profiler[PROFILER_IDS] = v8_api.heap_profiler(isolate)[PROFILER_IDS];
    // If it seemed to have no snapshots, stopping it would allocate a table of names.
    profiler[PROFILER_SNAPSHOTS_END] = sizeof(uintptr_t);
    if (!v8_api.start_sampler(profiler, SETTINGS_DEFAULT_HEAP_RATE, 0, 0))
        return false;
    for (size_t i = PROFILER_KNOWN_WORDS; !made && i < COUNT_OF(sampler->profiler); i++)
        made = (uintptr_t *)profiler[i];
    for (uintptr_t *word = made; made && word < made + OBSERVER_SEARCH; word++) {
        if (word[1] == SETTINGS_DEFAULT_HEAP_RATE && word[2] == (uintptr_t)made) {
            *word = (uintptr_t)sampler;
            return true;
        }
    }
    v8_api.stop_sampler(profiler);
    return false;
}
