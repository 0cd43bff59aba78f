#include "shim/group/names_queue.h"

#include "shim/base/io/task.h"
#include "shim/base/memory/pages.h"
#include "shim/group/gather.h"
#include "shim/group/names.h"
#include "shim/support/hash.h"

#include <stdalign.h>
#include <string.h>

enum { MAX_WAITING = 1024, REMEMBERED_BUILDS = 256 };
#define LARGEST_REPLY (4 * MIB)

struct waiting {
    struct waiting *next;
    uint64_t asker, call;
    size_t size;
    alignas(struct names_request) char request[];
};

static SERVER_STATE struct waiting *first, *last;
static SERVER_STATE size_t waiting_count;

// For a build that the leader lacks: the pid of the member that names it for the others.
static SERVER_STATE struct namer {
    uint64_t build;
    int64_t pid;
} namers[REMEMBERED_BUILDS];

static struct member *find_member(uint64_t identity) {
    struct member *member = roster_first();
    while (member && member->info.identity != identity)
        member = member->next;
    return member;
}

static struct buffer ask_namer(struct arena *arena, const struct waiting *waiting, int64_t pid) {
    struct gathering gathering = {arena,
                                  {.pid = pid},
                                  {.topic = QUESTION_NAMES},
                                  waiting->request,
                                  .details_size = waiting->size};
    gather(&gathering);
    return gathering.count && !gathering.answers[0].failure ? gathering.answers[0].bytes
                                                            : (struct buffer){0};
}

// An empty reply tells the asker to read the files itself. It then does so for later askers too.
static void serve(struct arena *arena, const struct waiting *waiting) {
    uint64_t build = hash_bytes(0, waiting->request, sizeof(struct names_build));
    struct namer *namer = &namers[build % REMEMBERED_BUILDS];
    struct buffer reply = {.allocator = &arena->allocator};
    names_answer(arena, waiting->request, waiting->size, &reply);
    struct member *asker = find_member(waiting->asker);
    if (reply.size == 0 && asker && namer->build == build && namer->pid != asker->info.pid) {
        reply = ask_namer(arena, waiting, namer->pid);
        asker = find_member(waiting->asker);
    }
    if (!asker)
        return;
    if (reply.size == 0)
        *namer = (struct namer){build, asker->info.pid};
    size_t size = arena->allocator.failed || reply.size > LARGEST_REPLY ? 0 : reply.size;
    for (size_t sent = 0, part; sent < size; sent += part) {
        part = size - sent < CHANNEL_LARGEST_FRAME ? size - sent : CHANNEL_LARGEST_FRAME;
        channel_send(&asker->channel, CHANNEL_NAMES, waiting->call, reply.bytes + sent, part);
    }
    channel_send(&asker->channel, CHANNEL_NAMES, waiting->call, NULL, 0);
}

static void serve_all(void *unused) {
    (void)unused;
    // This must not yield while the queue is empty: the next request would start a second task.
    while (first) {
        task_pace();
        struct arena arena;
        arena_start(&arena);
        serve(&arena, first);
        arena_release(&arena);
        struct waiting *served = first;
        first = served->next;
        waiting_count--;
        pages_unmap(served, sizeof *served + served->size);
    }
}

void names_queue_add(struct member *asker, const struct channel_frame *message) {
    size_t size = sizeof(struct waiting) + message->size;
    bool is_sound = message->size >= sizeof(struct names_build) &&
                    message->size <= sizeof(struct names_request);
    struct waiting *waiting =
        is_sound && waiting_count < MAX_WAITING ? pages_map(size, PAGES_NOT_INHERITED) : NULL;
    if (!waiting || (!first && !task_start(serve_all, NULL))) {
        if (waiting)
            pages_unmap(waiting, size);
        channel_send(&asker->channel, CHANNEL_NAMES, message->call, NULL, 0);
        return;
    }
    *waiting = (struct waiting){NULL, asker->info.identity, message->call, message->size};
    memcpy(waiting->request, message->bytes, message->size);
    *(first ? &last->next : &first) = waiting;
    last = waiting;
    waiting_count++;
}
