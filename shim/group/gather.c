#include "shim/group/gather.h"

#include "encoder/pprof.h"
#include "shim/group/archives.h"
#include "shim/group/departed.h"
#include "shim/report/history/archive.h"
#include "shim/support/extremes.h"
#include "shim/support/sort.h"

#include <inttypes.h>
#include <string.h>

// Once answers are due, a member must send something this often. It answers pings even while it
// works. Parca waits only 3 s beyond a profile's length.
#define SILENCE_TIME (2 * SECOND)
#define PING_TIME (250 * MILLISECOND)
#define LONGEST_WAIT MINUTE
// A process that dies this soon after a timed question had almost no samples, so it gets no
// comment.
#define NEGLIGIBLE_TIME (100 * MILLISECOND)
// The most bytes of answers that one gathering holds. Shares keep a group's profile well below it.
#define MAX_HELD (16 * MIB)

enum { MAX_ANSWERS = 20000, LONGEST_REFUSAL = 300 };

static SERVER_STATE struct gathering *gatherings;
static SERVER_STATE uint64_t last_call;

// The array moves when an answer is added or removed, so keep no pointer to one across a yield.
static struct answer *add_answer(struct gathering *gathering, const struct process_info *info) {
    struct allocator *allocator = &gathering->arena->allocator;
    if (gathering->count == MAX_ANSWERS ||
        !allocator_reserve(allocator, &gathering->answers, &gathering->capacity,
                           gathering->count + 1, sizeof *gathering->answers)) {
        gathering->unasked++;
        return NULL;
    }
    struct answer *answer = &gathering->answers[gathering->count++];
    *answer = (struct answer){.info = *info, .bytes.allocator = allocator, .asked = clock_now()};
    return answer;
}

static struct answer *find_awaited(struct gathering *gathering, const struct member *member) {
    for (size_t i = gathering->count; i-- > 0;)
        if (gathering->answers[i].member == member)
            return &gathering->answers[i];
    return NULL;
}

static void end_answer(struct gathering *gathering, struct answer *answer, const char *failure) {
    answer->member = NULL;
    answer->failure = failure;
    task_wake(gathering->task);
}

static void send_grant(const struct gathering *gathering, struct member *member,
                       const struct shares_grant *grant) {
    if (gathering->question.topic == QUESTION_PROFILE)
        channel_send(&member->channel, CHANNEL_GRANT, gathering->call, grant, sizeof *grant);
}

static void abandon(struct gathering *gathering, struct answer *answer, const char *failure) {
    channel_send(&answer->member->channel, CHANNEL_HURRY, gathering->call, NULL, 0);
    // A stopped member may continue later. This empty grant keeps it from waiting for one for ever.
    send_grant(gathering, answer->member, &(struct shares_grant){0});
    end_answer(gathering, answer, failure);
}

static void forget(struct gathering *gathering, struct answer *answer) {
    *answer = gathering->answers[--gathering->count];
    task_wake(gathering->task);
}

static bool keep(struct gathering *gathering, struct buffer *kept, const void *bytes, size_t size) {
    if (kept->size + size > MAX_HELD || gathering->held + size > MAX_HELD)
        return false;
    buffer_append(kept, bytes, size);
    if (gathering->stream)
        task_wake(gathering->task);
    else
        gathering->held += size;
    return true;
}

static void ask(struct gathering *gathering, struct member *member, struct question question) {
    struct answer *answer;
    if (!member->is_admitted || !roster_selects(&gathering->selection, &member->info) ||
        !(answer = add_answer(gathering, &member->info)))
        return;
    answer->member = member;
    memcpy(gathering->message, &question, sizeof question);
    channel_send(&member->channel, CHANNEL_ASK, gathering->call, gathering->message,
                 sizeof question + gathering->details_size);
}

void gather_on_join(struct member *member) {
    for (struct gathering *gathering = gatherings; gathering; gathering = gathering->next) {
        struct question question = gathering->question;
        question.duration = gathering->ends - clock_now();
        question.is_new = member->info.started > gathering->began;
        question.since_start = question.is_new && !member->info.ran_before_exec;
        if (question.topic == QUESTION_PROFILE && question_wait(&question) > 0)
            ask(gathering, member, question);
    }
}

static bool note_demand(struct gathering *gathering, struct answer *answer, const void *demand) {
    if (answer->claim || !(answer->claim = ARENA_NEW(gathering->arena, struct shares_claim, 1)))
        return false;
    answer->claim->identity = answer->info.identity;
    memcpy(&answer->claim->demand, demand, sizeof answer->claim->demand);
    task_wake(gathering->task);
    return true;
}

static void add_time(struct gathering *gathering, struct totals_time time) {
    gathering->own_time = profile_sum(gathering->own_time, time.own);
    gathering->children_time = profile_sum(gathering->children_time, time.children);
}

void gather_on_frame(struct member *member, const struct channel_frame *message) {
    member->heard = clock_now();
    struct gathering *gathering = gatherings;
    while (gathering && gathering->call != message->call)
        gathering = gathering->next;
    struct answer *answer = gathering ? find_awaited(gathering, member) : NULL;
    if (!answer)
        return;
    struct buffer *kept = gathering->stream ? &gathering->streamed : &answer->bytes;
    if (message->kind == CHANNEL_REFUSAL) {
        int size = message->size < LONGEST_REFUSAL ? (int)message->size : LONGEST_REFUSAL;
        end_answer(gathering, answer,
                   arena_format(gathering->arena, "could not answer: %.*s", size, message->bytes));
    } else if (message->kind == CHANNEL_DEMAND) {
        if (message->size != sizeof(struct shares_demand) ||
            !note_demand(gathering, answer, message->bytes))
            abandon(gathering, answer, "could not be given its share of the profile");
    } else if (message->kind == CHANNEL_TIME) {
        struct totals_time time = {0};
        if (message->size == sizeof time)
            memcpy(&time, message->bytes, sizeof time);
        add_time(gathering, time);
    } else if (!keep(gathering, kept, message->bytes, message->size)) {
        abandon(gathering, answer, "sent more than can be held");
    } else if (message->kind == CHANNEL_END) {
        if (gathering->question.topic == QUESTION_PROFILE && kept->size == 0)
            forget(gathering, answer);
        else
            end_answer(gathering, answer, NULL);
    }
}

void gather_on_leave(struct member *member) {
    for (struct gathering *gathering = gatherings; gathering; gathering = gathering->next) {
        struct answer *answer = find_awaited(gathering, member);
        if (answer && question_wait(&gathering->question) &&
            clock_now() - answer->asked > NEGLIGIBLE_TIME)
            end_answer(gathering, answer, "went away without answering");
        else if (answer)
            forget(gathering, answer);
    }
}

// This process's answer was added first, and only members' answers are ever forgotten.
static struct answer *own_answer(const struct gathering *gathering) {
    return &gathering->answers[0];
}

static struct shares_grant demand_own_share(void *context, const struct shares_demand *demand) {
    struct gathering *gathering = context;
    if (!note_demand(gathering, own_answer(gathering), demand))
        return (struct shares_grant){0};
    while (!own_answer(gathering)->is_granted)
        task_pause(NEVER);
    return own_answer(gathering)->claim->grant;
}

static bool keep_own_part(void *context, const void *bytes, size_t size) {
    struct gathering *gathering = context;
    if (!gathering->stream)
        return keep(gathering, &own_answer(gathering)->bytes, bytes, size);
    // Unlike a member, this process can wait for the client.
    while (gathering->streamed.size > MIB)
        task_pause(clock_now() + PING_TIME);
    return keep(gathering, &gathering->streamed, bytes, size);
}

static void answer_own(void *argument) {
    struct gathering *gathering = argument;
    struct question_work work = {gathering->arena, keep_own_part, demand_own_share,
                                 .context = gathering};
    question_answer(&work, &gathering->question, gathering->details, gathering->details_size);
    if (work.bytes.is_closed && !gathering->stream)
        work.refusal = "the answer is more than can be held";
    else if (work.bytes.size > 0 && gathering->stream)
        keep_own_part(gathering, work.bytes.bytes, work.bytes.size);
    struct answer *answer = own_answer(gathering);
    if (!gathering->stream)
        buffer_append(&answer->bytes, work.bytes.bytes, work.bytes.size);
    answer->profile = work.profile;
    add_time(gathering, totals_time_in(work.span));
    gathering->own_task = NULL;
    end_answer(gathering, answer,
               work.refusal ? arena_format(gathering->arena, "could not answer: %s", work.refusal)
                            : NULL);
}

static void hurry(struct gathering *gathering) {
    if (gathering->is_hurried)
        return;
    gathering->is_hurried = true;
    if (gathering->ends > clock_now())
        gathering->ends = clock_now();
    if (gathering->own_task)
        task_hurry(gathering->own_task);
    for (size_t i = 0; i < gathering->count; i++)
        if (gathering->answers[i].member)
            channel_send(&gathering->answers[i].member->channel, CHANNEL_HURRY, gathering->call,
                         NULL, 0);
}

// Gives up on the members that are overdue, and returns how many are still awaited.
static size_t chase(struct gathering *gathering) {
    int64_t now = clock_now(), due = gathering->ends;
    size_t awaited = 0;
    for (size_t i = 0; i < gathering->count; i++) {
        struct answer *answer = &gathering->answers[i];
        struct member *member = answer->member;
        if (!member)
            continue;
        int64_t silence = now - (member->heard > due ? member->heard : due);
        // Only an unanswered ping counts against it: this process may be the one that was stopped.
        bool is_pinged = member->pinged > member->heard;
        bool is_given_up = now >= due && member->given_up > larger(member->heard, task_began());
        if (is_given_up ||
            (silence > SILENCE_TIME && is_pinged && now - member->pinged > SILENCE_TIME / 2)) {
            member->given_up = now;
            abandon(gathering, answer, "did not answer: it is stopped or stuck");
        } else if (now - due > LONGEST_WAIT) {
            abandon(gathering, answer, "did not finish its answer within a minute");
        } else {
            awaited++;
            if (silence >= PING_TIME && !is_pinged) {
                member->pinged = now;
                channel_send(&member->channel, CHANNEL_PING, 0, NULL, 0);
            }
        }
    }
    return awaited;
}

static bool is_awaited(const struct gathering *gathering, const struct answer *answer) {
    return answer->member || (gathering->own_task && answer == own_answer(gathering));
}

// Shares are worked out once every process that is still awaited has made its demand.
static void grant_shares(struct gathering *gathering) {
    struct answer *answers = gathering->answers, *end = answers + gathering->count;
    size_t count = 0;
    for (const struct answer *answer = answers; answer < end; answer++) {
        if (is_awaited(gathering, answer) && !answer->claim)
            return;
        count += is_awaited(gathering, answer) && !answer->is_granted;
    }
    struct shares_claim **claims =
        count ? ARENA_NEW(gathering->arena, struct shares_claim *, count) : NULL;
    if (claims) {
        count = 0;
        for (const struct answer *answer = answers; answer < end; answer++)
            if (is_awaited(gathering, answer) && !answer->is_granted)
                claims[count++] = answer->claim;
        shares_grant_all(&gathering->arena->allocator, claims, count, gathering->question.limits);
    }
    for (struct answer *answer = answers; answer < end; answer++) {
        if (!is_awaited(gathering, answer) || answer->is_granted)
            continue;
        answer->is_granted = true;
        if (answer->member)
            send_grant(gathering, answer->member, &answer->claim->grant);
        else
            task_wake(gathering->own_task);
    }
}

// More may come while these bytes go out, so two buffers take turns.
static void pass_on(struct gathering *gathering, struct buffer *spare) {
    while (gathering->streamed.size > 0) {
        struct buffer ready = gathering->streamed;
        gathering->streamed = *spare;
        if (gathering->own_task)
            task_wake(gathering->own_task);
        if (!gathering->stream(gathering->context, ready.bytes, ready.size))
            hurry(gathering);
        buffer_resize(&ready, 0);
        *spare = ready;
    }
}

static void await_answers(struct gathering *gathering) {
    struct buffer spare = gathering->streamed;
    for (;;) {
        pass_on(gathering, &spare);
        if (task_is_hurried())
            hurry(gathering);
        int64_t now = clock_now();
        // Every process that matches the glob may have exited, but new ones may still start.
        bool expects_more = gathering->selection.glob && now < gathering->ends;
        if (chase(gathering) == 0 && !gathering->own_task && !expects_more)
            return pass_on(gathering, &spare);
        grant_shares(gathering);
        task_pause(gathering->ends > now ? gathering->ends : now + PING_TIME);
    }
}

// Copies the archives first, since any may be dropped at a yield.
static void answer_for_departed(struct gathering *gathering) {
    const struct question *question = &gathering->question;
    size_t first = gathering->count, count;
    const struct figures_request *figures =
        question->topic == QUESTION_FIGURES ? gathering->details : NULL;
    int64_t from = figures        ? figures->earlier
                   : question->at ? question->at - clock_calendar() + clock_now()
                                  : 0;
    for (const struct departed *gone = departed_first(); gone; gone = gone->next) {
        struct answer *answer =
            roster_selects(&gathering->selection, &gone->info) && from <= gone->ended
                ? add_answer(gathering, &gone->info)
                : NULL;
        if (!answer)
            continue;
        const struct history_point *points = archive_points(&gone->archive, &count);
        answer->has_exited = true;
        if (question->at) {
            answer->accepted.allocator = &gathering->arena->allocator;
            buffer_append(&answer->accepted, gone->accepted.bytes, gone->accepted.size);
            buffer_append(&answer->bytes, gone->archive.bytes, gone->archive.size);
        } else if (figures) {
            question_add_figures(&answer->bytes, figures_of_points(points, count, figures));
        } else {
            buffer_append(&answer->bytes, gone->stalls.bytes, gone->stalls.size);
        }
        if (question->topic == QUESTION_HISTORY)
            buffer_append(&answer->bytes, points, count * sizeof *points);
    }
    if (question->at && gathering->count > first)
        archives_read(gathering->arena, question, gathering->answers + first,
                      gathering->count - first);
}

static int compare_answers(const void *left, const void *right, void *unused) {
    (void)unused;
    return roster_compare(&((const struct answer *)left)->info,
                          &((const struct answer *)right)->info);
}

void gather(struct gathering *gathering) {
    gathering->task = task_current();
    gathering->call = ++last_call;
    gathering->began = clock_now();
    gathering->ends = gathering->began + question_wait(&gathering->question);
    gathering->streamed.allocator = &gathering->arena->allocator;
    gathering->message =
        ARENA_NEW(gathering->arena, char, sizeof gathering->question + gathering->details_size);
    if (!gathering->message)
        return;
    if (gathering->details_size > 0)
        memcpy(gathering->message + sizeof gathering->question, gathering->details,
               gathering->details_size);
    gathering->next = gatherings;
    gatherings = gathering;

    struct process_info own = process_info_own();
    if (roster_selects(&gathering->selection, &own) && add_answer(gathering, &own) &&
        !(gathering->own_task = task_start(answer_own, gathering)))
        gathering->answers[0].failure = "has no memory for the answer";
    for (struct member *member = roster_first(); member; member = member->next)
        ask(gathering, member, gathering->question);
    await_answers(gathering);

    struct gathering **link = &gatherings;
    while (*link != gathering)
        link = &(*link)->next;
    *link = gathering->next;
    enum question_topic topic = gathering->question.topic;
    if (gathering->question.at || topic == QUESTION_HISTORY || topic == QUESTION_STALLS ||
        topic == QUESTION_OVERVIEW || topic == QUESTION_FIGURES)
        answer_for_departed(gathering);
    sort(&gathering->arena->allocator, gathering->answers, gathering->count,
         sizeof *gathering->answers, compare_answers, NULL);
}

const char *gather_describe_failure(struct arena *arena, const struct answer *answer) {
    return arena_format(arena, "process %" PRId64 " (%s) %s", answer->info.pid, answer->info.name,
                        answer->failure);
}

const struct answer *gather_first_answer(const struct gathering *gathering) {
    for (size_t i = 0; i < gathering->count; i++)
        if (!gathering->answers[i].failure)
            return &gathering->answers[i];
    return NULL;
}

const char *gather_describe_silence(const struct gathering *gathering) {
    return gathering->count ? gather_describe_failure(gathering->arena, gathering->answers)
                            : "the process has gone";
}
