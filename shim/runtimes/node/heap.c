// Samples the objects on V8's heap, in each isolate that has a node environment.
//
// V8 calls us for a sampled object, and around each collection. A weak handle then says whether the
// object is still there. All of it runs on the isolate's own thread, so a request never waits for
// that thread, and only reads what the heap's recorder has been told.
#include "shim/base/caveats.h"
#include "shim/base/io/file.h"
#include "shim/base/memory/slots.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/runtimes/node/api.h"
#include "shim/runtimes/node/v8.h"
#include "shim/support/extremes.h"
#include "shim/support/hash.h"
#include "shim/support/poisson.h"

#include <limits.h>
#include <string.h>

enum { WORD = sizeof(uintptr_t), MAX_HEAPS = 1024, MAX_SAMPLES = 1 << 18 };

// V8 promotes an object at the second scavenge that it outlives.
enum { SCAVENGES_TO_PROMOTE = 2 };

// A heap keeps growing once it has risen by a step this many times, with pauses in between, and no
// full collection has taken a step back.
enum { RISES = 3 };
#define RISE_STEP ((int64_t)MIB)
#define RISE_PAUSE (150 * MILLISECOND)

// A heap's size is read after a scavenge, but not more often than the first of these. While it
// allocates, it is read at least as often as the second.
#define READING_PAUSE (20 * MILLISECOND)
#define LONGEST_UNREAD (100 * MILLISECOND)

static const char UNKNOWN[] = "JavaScript objects can't be seen: this is not a build of node whose "
                              "heap pprofshim knows how to sample.";
static const char SNAPSHOT[] = "JavaScript objects are not sampled while node builds a snapshot.";
static const char TOO_MANY[] = "Some JavaScript objects can't be seen: there were too many samples "
                               "or workers to follow, or no memory for them.";

struct sample {
    struct slot slot; // it is never published
    uint32_t next;
    uintptr_t *handle;
    int64_t bytes;     // that it stands for
    uint32_t markings; // the heap's, when it was taken
    uint8_t scavenges, site;
    bool is_survivor;
};

struct heap {
    struct v8_sampler sampler;
    struct v8_isolate *isolate;
    uint32_t id;
    uint32_t young, old; // lists of samples
    uint32_t markings;   // how many full collections have begun
    bool awaits_reading, is_marking, has_earlier, is_sampling;
    int64_t rate;                                  // that the last gap was drawn at
    int64_t sampled, earlier, committed, survived; // in bytes
    int64_t read_at, risen_at, risen_to, rises;
    const uintptr_t *filler_maps; // see find_filler_maps
};

static struct slots samples = {.size = 64, .limit = MAX_SAMPLES};
static struct slots heaps = {.size = 512, .limit = MAX_HEAPS};
_Static_assert(sizeof(struct sample) <= 64 && sizeof(struct heap) <= 512, "each fits its slot");

static const struct runtime_heap_recorder *_Atomic recorder;

// The thread has a heap, or has had one, or is not to get one.
static THREAD_LOCAL bool is_settled;
static THREAD_LOCAL struct heap *own_heap;

// By a site's lowest bits: its latest sample outlived a collection.
static _Atomic bool keeps[UINT8_MAX + 1];

THREAD_LOCAL bool v8_heap_is_taking_sample;

static struct sample *sample_of(uint32_t id) {
    return slots_get(&samples, id);
}

// V8's roots have the maps of its three fillers in a row: of any size, of one word and of two.
// `filler` is of the first kind.
static const uintptr_t *find_filler_maps(const struct v8_isolate *isolate, uintptr_t filler) {
    enum { ROOTS_SEARCH = 1024 };
    const uintptr_t *root = (const uintptr_t *)isolate, *end = root + ROOTS_SEARCH;
    while (root < end && *root != *(const uintptr_t *)filler)
        root++;
    struct peek peek = {0};
    for (int words = 0; root < end && words < 3; words++) // a map has its objects' size first
        if (PEEK(uint8_t, &peek, root[words] - 1 + WORD) != words)
            return NULL;
    return root < end && !peek.has_failed ? root : NULL;
}

// Every allocation comes through the same few functions of V8's, so the budget would thin a slow
// leak along with the churn. The first return addresses outside V8 tell them apart.
static uint64_t find_site(void) {
    enum { MAX_FRAMES = 16, CALLERS = 2 };
    const struct thread *thread = local.thread;
    const uintptr_t *fp = __builtin_frame_address(0);
    uint64_t site = 0;
    for (int depth = 0, callers = 0;
         depth < MAX_FRAMES && callers < CALLERS && thread && (uintptr_t)fp >= thread->stack.low &&
         fp[0] > (uintptr_t)fp && fp[0] < thread->stack.high - 2 * (uintptr_t)WORD &&
         fp[0] % WORD == 0;
         depth++) {
        fp = (const uintptr_t *)fp[0];
        if (depth > 0 && !runtime_range_has(v8.module, fp[1])) {
            site = hash_word(site, fp[1]);
            callers++;
        }
    }
    return site;
}

// V8 puts an object straight among the old ones if those from its site have tended to last. A page
// starts with its flags, or in older versions with its size and then its flags.
static bool is_born_old(uintptr_t address) {
    enum { PAGE_SIZE_OF_V8 = 256 << 10, YOUNG_FLAGS = 3 << 3 };
    const uintptr_t *page = (const uintptr_t *)(address & -(uintptr_t)PAGE_SIZE_OF_V8);
    return !(page[page[0] % (4 * KIB) == 0] & YOUNG_FLAGS);
}

static void take_sample(struct heap *heap, uintptr_t address, size_t size) {
    uint32_t id = slots_take(&samples);
    if (!id)
        return caveats_add(CAVEAT_HEAP, TOO_MANY);
    struct sample *sample = sample_of(id);
    v8_heap_is_taking_sample = true;
    uint64_t site = find_site();
    sample->site = (uint8_t)site;
    sample->bytes = recorder->sample_object(sample, size, heap->rate, site, keeps[sample->site]);
    v8_heap_is_taking_sample = false;
    if (!sample->bytes)
        return slots_free(&samples, id);
    uintptr_t object = address + 1;
    sample->handle = v8_api.handle_from_value ? v8_api.handle_from_value(heap->isolate, object)
                                              : v8_api.handle_from_slot(heap->isolate, &object);
    v8_api.make_weak(&sample->handle);
    sample->markings = heap->markings;
    heap->sampled += sample->bytes;
    uint32_t *list = is_born_old(address) ? &heap->old : &heap->young;
    sample->next = *list;
    *list = id;
    if (list == &heap->old) {
        keeps[sample->site] = true;
        recorder->age_object(sample, RUNTIME_OLD);
    }
}

static bool is_wanted(void) {
    return runtime_objects.sampled_since && settings.heap_rate && self_is_active();
}

static v8_interrupt read_between_collections;

// Until objects are wanted, this is all that the sampler costs.
static void step(struct v8_observer *observer, int bytes, uintptr_t address, size_t size) {
    struct heap *heap = (struct heap *)observer->sampler;
    if (!heap->awaits_reading && self_is_active() &&
        clock_coarse() >= heap->read_at + LONGEST_UNREAD) {
        heap->awaits_reading = true;
        v8_api.request_interrupt(heap->isolate, read_between_collections, NULL);
    }
    if (!is_wanted() || !address)
        return;
    local.heap_bytes += (uint64_t)bytes;
    if (unlikely(!heap->is_sampling) && size > 2 * (size_t)WORD) {
        heap->is_sampling = true;
        if (!(heap->filler_maps = find_filler_maps(heap->isolate, address)))
            caveats_add(CAVEAT_HEAP, UNKNOWN);
    }
    if (heap->filler_maps)
        take_sample(heap, address, size);
}

static intptr_t next_gap(struct v8_observer *observer) {
    struct heap *heap = (struct heap *)observer->sampler;
    heap->rate = is_wanted() ? larger(settings.heap_rate, 1) : SETTINGS_DEFAULT_HEAP_RATE;
    return (intptr_t)greater(lesser(poisson_gap((double)heap->rate, local_random()), INT_MAX),
                             WORD);
}

// Array.prototype.shift moves the start of an array, and leaves a filler under our handle. Marking
// could take that for a live object, and the handle would then dangle. V8's own sampler has every
// shift copy its array instead, which can be a hundred times slower.
static void drop_fillers(const struct heap *heap, uint32_t id) {
    for (struct sample *sample; id; id = sample->next) {
        sample = sample_of(id);
        uintptr_t map = sample->handle ? *(const uintptr_t *)(*sample->handle - 1) : 0;
        const uintptr_t *fillers = heap->filler_maps;
        if (map == fillers[0] || map == fillers[1] || map == fillers[2]) {
            v8_api.dispose(sample->handle);
            sample->handle = NULL;
        }
    }
}

static void before_collection(struct v8_isolate *isolate, int type, int flags, void *data) {
    (void)isolate, (void)flags;
    struct heap *heap = data;
    if (type != V8_YOUNG_MARKING && !heap->is_marking) {
        heap->is_marking = true;
        heap->markings++;
    }
    if (type != V8_START_OF_MARKING) {
        drop_fillers(heap, heap->young);
        drop_fillers(heap, heap->old);
    }
}

// Forgets the dead, and moves the others on. An object that was made while V8 was marking outlives
// that collection even if it is garbage.
static void review(struct heap *heap, uint32_t *list, bool is_full) {
    for (uint32_t *link = list, id; (id = *link);) {
        struct sample *sample = sample_of(id);
        if (list == &heap->young && sample->scavenges == 0)
            keeps[sample->site] = sample->handle;
        if (!sample->handle) {
            *link = sample->next;
            heap->sampled -= sample->bytes;
            // It was no mere temporary, so its death tells against a leak as an old one's does.
            if (sample->scavenges == 1 && !sample->is_survivor)
                recorder->age_object(sample, RUNTIME_OLD);
            recorder->forget(sample);
            slots_free(&samples, id);
            continue;
        }
        if (is_full && !sample->is_survivor && sample->markings != heap->markings) {
            sample->is_survivor = true;
            recorder->age_object(sample, RUNTIME_SURVIVOR);
        }
        if (list == &heap->old || ++sample->scavenges < SCAVENGES_TO_PROMOTE) {
            link = &sample->next;
            continue;
        }
        if (!sample->is_survivor)
            recorder->age_object(sample, RUNTIME_OLD);
        *link = sample->next;
        sample->next = heap->old;
        heap->old = id;
    }
}

static void watch_growth(struct heap *heap, int64_t used, bool is_full) {
    if (!heap->risen_to || (is_full && used < heap->risen_to - RISE_STEP)) {
        heap->rises = 0;
    } else if (used < heap->risen_to + RISE_STEP || heap->read_at < heap->risen_at + RISE_PAUSE) {
        return;
    } else if (++heap->rises >= RISES) {
        runtime_start_sampling_objects();
    }
    heap->risen_to = used;
    heap->risen_at = heap->read_at;
}

static void set_sizes(struct heap *heap, int64_t committed, int64_t survived, int64_t earlier) {
    runtime_objects.survived += survived - heap->survived;
    heap->survived = survived;
    runtime_objects.committed += committed - heap->committed;
    if (earlier != heap->earlier)
        recorder->add_earlier_objects(earlier - heap->earlier);
    heap->committed = committed;
    heap->earlier = earlier;
}

// What the samples don't account for was made before them. From then on it can only shrink, and
// only in a full collection: any other change is the samples' noise. Young objects are mostly
// garbage, so they count only after a full collection.
static void read_sizes(struct heap *heap, bool is_full) {
    struct v8_statistics statistics = {0};
    v8_api.read_statistics(heap->isolate, &statistics);
    heap->read_at = clock_coarse();
    int64_t used = statistics.used - (is_full ? 0 : v8_api_young_size(heap->isolate));
    int64_t earlier = settings.heap_rate ? larger(used - heap->sampled, 0) : 0;
    if (heap->has_earlier)
        earlier = is_full ? smaller(earlier, heap->earlier) : heap->earlier;
    heap->has_earlier = heap->filler_maps && settings.heap_rate;
    set_sizes(heap, statistics.committed, is_full ? used : heap->survived, earlier);
    if (!runtime_objects.sampled_since)
        watch_growth(heap, used, is_full);
}

// An interrupt. Objects that are born old can fill a heap with no collection at all.
static void read_between_collections(struct v8_isolate *isolate, void *unused) {
    (void)unused;
    if (own_heap && own_heap->isolate == isolate && self_is_active()) {
        own_heap->awaits_reading = false;
        read_sizes(own_heap, false);
    }
}

static void after_collection(struct v8_isolate *isolate, int type, int flags, void *data) {
    (void)isolate, (void)flags;
    struct heap *heap = data;
    bool is_full = type == V8_FULL_COLLECTION;
    heap->is_marking &= !is_full;
    if (!self_is_active())
        return;
    if (is_full) {
        runtime_objects.collected_at = clock_coarse();
        review(heap, &heap->old, true);
    }
    review(heap, &heap->young, is_full);
    if (is_full || clock_coarse() >= heap->read_at + READING_PAUSE ||
        (heap->filler_maps && !heap->has_earlier && settings.heap_rate))
        read_sizes(heap, is_full);
}

static void dispose_all(uint32_t id) {
    for (struct sample *sample; id; id = sample->next) {
        sample = sample_of(id);
        if (sample->handle)
            v8_api.dispose(sample->handle);
        sample->handle = NULL;
    }
}

// A worker's objects go with it. The main thread's stay counted, for the files at exit.
static void end_heap(void *data) {
    struct heap *heap = data;
    own_heap = NULL;
    v8_api.stop_sampler(heap->sampler.profiler);
    v8_api.remove_prologue(heap->isolate, before_collection, heap);
    v8_api.remove_epilogue(heap->isolate, after_collection, heap);
    dispose_all(heap->young);
    dispose_all(heap->old);
    if (!self_is_active() || KERNEL(gettid) == self.id)
        return;
    review(heap, &heap->young, false);
    review(heap, &heap->old, false);
    set_sizes(heap, 0, 0, 0);
    slots_free(&heaps, heap->id);
}

// An interrupt, between two steps of JavaScript.
static void begin_heap(struct v8_isolate *isolate, void *unused) {
    (void)unused;
    void *context = is_settled || !self_is_active() ? NULL : v8_api.current_context(isolate);
    if (!context || !v8_api.environment_of(context))
        return;
    is_settled = true;
    uint32_t id = slots_take(&heaps);
    if (!id)
        return caveats_add(CAVEAT_HEAP, TOO_MANY);
    struct heap *heap = slots_get(&heaps, id);
    *heap = (struct heap){
        {.step = step, .next_gap = next_gap}, isolate, id, .rate = SETTINGS_DEFAULT_HEAP_RATE};
    if (!v8_api_start_sampler(&heap->sampler, isolate)) {
        slots_free(&heaps, id);
        return caveats_add(CAVEAT_HEAP, UNKNOWN);
    }
    own_heap = heap;
    v8_api.add_cleanup_hook(isolate, end_heap, heap);
    v8_api.add_prologue(isolate, before_collection, heap,
                        V8_YOUNG_MARKING | V8_FULL_COLLECTION | V8_START_OF_MARKING);
    v8_api.add_epilogue(isolate, after_collection, heap,
                        V8_SCAVENGE | V8_YOUNG_MARKING | V8_FULL_COLLECTION);
    read_sizes(heap, false);
}

// A heap maps memory as it starts and as it grows. An early interrupt may go unanswered, or find no
// environment yet, so a thread asks until it is settled. V8's helper threads never are, and give
// up.
bool v8_heap_note_mapping(uintptr_t caller, int flags, const struct runtime_heap_recorder *to) {
    enum { MOST_ASKED = 1000 };
    static THREAD_LOCAL uint64_t asked;
    (void)flags;
    if (is_settled || !runtime_objects.can_be_sampled || !runtime_range_has(v8.module, caller) ||
        local.in_shim)
        return false;
    recorder = to;
    struct v8_isolate *isolate = v8_api.current_isolate();
    if (isolate && ++asked <= MOST_ASKED)
        v8_api.request_interrupt(isolate, begin_heap, NULL);
    return false;
}

// V8 aborts if it meets a handle that the snapshot does not have.
static bool is_building_snapshot(void) {
    static const char *const options[] = {"--build-snapshot", "--build_snapshot", "--build-sea",
                                          "--experimental-sea-config"};
    char text[4 * KIB] = {0};
    file_read_text(file_of_thread("cmdline").path, text, sizeof text);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (memmem(text, sizeof text, options[i], strlen(options[i])))
            return true;
    return false;
}

void v8_heap_attach(const struct exports *exports, bool is_known) {
    runtime_objects.exist = true;
    if (settings.js_heap == SETTINGS_OFF)
        return caveats_add(CAVEAT_HEAP,
                           "JavaScript objects are not sampled: PPROF_JS_HEAP is off.");
    // Asking for an interrupt allocates, which a malloc that is mapping memory would not survive.
    if (!is_known || !v8_api_find(exports) || exports_find(exports, "malloc").address)
        return caveats_add(CAVEAT_HEAP, UNKNOWN);
    if (is_building_snapshot())
        return caveats_add(CAVEAT_HEAP, SNAPSHOT);
    // Files and a summary are requests too, though they come at the end.
    if (settings.js_heap == SETTINGS_ON || settings.directory || settings.summary)
        runtime_start_sampling_objects();
    runtime_objects.can_be_sampled = true;
}
