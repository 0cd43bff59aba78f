#include "shim/group/departed.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/base/memory/pages.h"
#include "shim/group/builds.h"
#include "shim/group/lost.h"
#include "shim/group/member.h"
#include "shim/process/self.h"
#include "shim/report/history/archive.h"
#include "shim/report/stall_list.h"

#define OFFER_TIMEOUT (300 * MILLISECOND)
#define SEND_TIMEOUT (500 * MILLISECOND)

// Of all archives together.
#define MAX_KEPT (8 * MIB)

static SERVER_STATE struct departed *kept;

// An exec may fail and be tried again at once, when the leader has the archive already.
static SERVER_STATE _Atomic int64_t sent_at;

bool departed_has_archive(void) {
    return member_has_leader() && settings.history && !process_info_is_wrapper() &&
           clock_now() - (sent_at ? sent_at : self.started) >= DEPARTED_SHORTEST_LIFE;
}

// They go in one frame. Stacks get a part of it, and none if the rest needs more.
static void send_stalls(struct arena *arena) {
    struct stall_list_request request = {0, NEVER, CHANNEL_LARGEST_FRAME / 3, .is_exiting = true};
    struct buffer stalls = {.allocator = &arena->allocator};
    stall_list_write(arena, &request, &stalls);
    if (stalls.size > CHANNEL_LARGEST_FRAME) {
        buffer_resize(&stalls, 0);
        request.stacks_size = 0;
        stall_list_write(arena, &request, &stalls);
    }
    member_tell_leader(CHANNEL_STALLS, 0, stalls.bytes, stalls.size);
}

void departed_send_archive(void) {
    if (!departed_has_archive())
        return;
    struct arena arena;
    arena_start(&arena);
    struct buffer archive = {.allocator = &arena.allocator};
    struct builder_deferral deferral = {builds_offer, clock_now() + OFFER_TIMEOUT,
                                        .answers.allocator = &arena.allocator};
    archive_write(&arena, &deferral, &archive);
    if (!arena.allocator.failed && archive.size <= ARCHIVE_LARGEST) {
        send_stalls(&arena);
        for (size_t sent = 0, part; sent < archive.size; sent += part) {
            part = archive.size - sent;
            part = part < CHANNEL_LARGEST_FRAME ? part : CHANNEL_LARGEST_FRAME;
            member_tell_leader(CHANNEL_ARCHIVE, 0, archive.bytes + sent, part);
        }
        member_tell_leader(CHANNEL_ARCHIVE, 0, NULL, 0);
        member_flush(clock_now() + SEND_TIMEOUT);
    }
    arena_release(&arena);
    sent_at = clock_now();
}

static void discard(struct departed *departed) {
    arena_release(&departed->arena);
    pages_unmap(departed, sizeof *departed);
}

// NULL if there is no memory.
static struct departed *record_of(struct member *member) {
    struct departed *departed = member->departed;
    if (!departed &&
        (departed = member->departed = pages_map(sizeof *departed, PAGES_NOT_INHERITED))) {
        arena_start(&departed->arena);
        departed->archive.allocator = departed->stalls.allocator = departed->accepted.allocator =
            &departed->arena.allocator;
    }
    return departed;
}

void departed_on_offer(struct member *member, const struct channel_frame *message) {
    struct departed *departed = record_of(member);
    builds_on_offer(&member->channel, message, departed ? &departed->accepted : NULL);
}

// A member whose exec has failed sends another archive later.
void departed_on_frame(struct member *member, const struct channel_frame *message) {
    struct departed *departed = record_of(member);
    if (!departed)
        return;
    if (message->kind == CHANNEL_STALLS) {
        buffer_resize(&departed->stalls, 0);
        return buffer_append(&departed->stalls, message->bytes, message->size);
    }
    if (departed->is_whole)
        buffer_resize(&departed->archive, 0);
    departed->is_whole = message->size == 0;
    if (departed->archive.size + message->size <= ARCHIVE_LARGEST)
        buffer_append(&departed->archive, message->bytes, message->size);
}

void departed_on_leave(struct member *member) {
    struct departed *departed = member->departed;
    size_t count;
    if (!departed || !departed->is_whole || !archive_points(&departed->archive, &count)) {
        if (departed)
            discard(departed);
        return lost_note(&member->info, clock_now(), LOST_NO_ARCHIVE);
    }
    departed->info = member->info;
    departed->ended = clock_now();
    departed->next = kept;
    kept = departed;
    departed_first();
}

const struct departed *departed_first(void) {
    size_t size = 0;
    for (struct departed **link = &kept, *departed; (departed = *link);) {
        size += departed->arena.mapped;
        if (size <= MAX_KEPT && clock_now() - departed->ended <= settings.history) {
            link = &departed->next;
        } else {
            *link = departed->next;
            if (size > MAX_KEPT)
                lost_note(&departed->info, departed->ended, LOST_ARCHIVE_DROPPED);
            discard(departed);
        }
    }
    return kept;
}
