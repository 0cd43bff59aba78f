#include "shim/group/admission.h"

#include "shim/base/local.h"
#include "shim/group/peer.h"
#include "shim/group/rates.h"
#include "shim/group/shut_out.h"
#include "shim/group/siphash.h"
#include "shim/process/self.h"

#include <string.h>
#include <sys/auxv.h>

// A trusted peer may take as long as it likes: it may have been stopped.
#define STRANGER_TIME (3 * SECOND)

// Each proof names its side, so that the other can't send it back as its own.
enum side { LEADER = 1, MEMBER };

struct hello {
    struct process_info info;
    struct siphash_key nonce;
};

struct challenge {
    struct siphash_key nonce;
    uint64_t secret_proof;
};

struct response {
    uint64_t secret_proof, guard_proof;
    uint64_t declines; // the member does not trust the leader, and gives it no proofs
};

// All but the outcome is zero unless it is granted.
struct verdict {
    uint64_t outcome, guard_proof;
    struct siphash_key secret;
    struct rates rates;
    int64_t pid;
    struct process_info leader;
};

struct meeting {
    struct hello hello;
    struct challenge challenge;
};

static struct siphash_key secret;
static struct siphash_key guard; // a hash of the token and the https settings

// The kernel gives each program 16 random bytes. libc has uses for them, so we only use them as a
// key.
static struct siphash_key draw(void) {
    static uint64_t count;
    struct siphash_key seed, drawn;
    memcpy(&seed, (const void *)getauxval(AT_RANDOM), sizeof seed);
    for (size_t i = 0; i < COUNT_OF(drawn.words); i++) {
        uint64_t input[] = {self.identity, count++};
        drawn.words[i] = siphash(seed, input, sizeof input);
    }
    return drawn;
}

static uint64_t prove(struct siphash_key key, enum side side, const struct meeting *meeting) {
    const struct siphash_key said[] = {meeting->hello.nonce, meeting->challenge.nonce, {{side}}};
    return siphash(key, said, sizeof said);
}

static bool proves_secret(uint64_t proof, enum side side, const struct meeting *meeting) {
    return proof == prove(secret, side, meeting);
}

static struct siphash_key stir_in(struct siphash_key key, const char *bytes, size_t size) {
    struct siphash_key other = {{key.words[0], ~key.words[1]}};
    return (struct siphash_key){{siphash(key, bytes, size), siphash(other, bytes, size)}};
}

void admission_prepare(const char *token, size_t token_size) {
    const char *certificate = settings.tls_cert ? settings.tls_cert : "";
    secret = draw();
    guard = stir_in(stir_in((struct siphash_key){0}, token, token_size), certificate,
                    strlen(certificate));
}

static int64_t deadline_for(bool is_trusted) {
    return is_trusted ? NEVER : clock_now() + STRANGER_TIME;
}

static struct verdict judge(const struct meeting *meeting, const struct response *response,
                            bool is_trusted) {
    if (response->declines ||
        (!is_trusted && !proves_secret(response->secret_proof, MEMBER, meeting)))
        return (struct verdict){.outcome = ADMISSION_STRANGER};
    if (response->guard_proof != prove(guard, MEMBER, meeting))
        return (struct verdict){.outcome = ADMISSION_OTHER_GUARD};
    return (struct verdict){
        ADMISSION_GRANTED, prove(guard, LEADER, meeting), secret, *rates_of_group(), 0,
        process_info_own()};
}

bool admission_grant(struct member *member, bool is_trusted) {
    struct channel *channel = &member->channel;
    int64_t deadline = deadline_for(is_trusted);
    struct meeting meeting;
    struct response response;
    if (!channel_expect(channel, CHANNEL_HELLO, &meeting.hello, sizeof meeting.hello, deadline))
        return false;
    meeting.challenge.nonce = draw();
    meeting.challenge.secret_proof = prove(secret, LEADER, &meeting);
    channel_send(channel, CHANNEL_CHALLENGE, 0, &meeting.challenge, sizeof meeting.challenge);
    if (!channel_expect(channel, CHANNEL_RESPONSE, &response, sizeof response, deadline))
        return false;

    struct process_info *info = &member->info;
    *info = meeting.hello.info;
    info->name[sizeof info->name - 1] = '\0';
    info->pid = (uint32_t)info->pid;
    if (channel->peer.pid > 0 && info->pid == info->local_pid)
        info->pid = channel->peer.pid;
    info->pid = roster_unique_pid(info);
    struct verdict verdict = judge(&meeting, &response, is_trusted);
    if (verdict.outcome == ADMISSION_GRANTED) {
        verdict.pid = info->pid;
    } else {
        shut_out_note(info, (enum admission)verdict.outcome);
        info->pid = 0;
    }
    return channel_send(channel, CHANNEL_VERDICT, 0, &verdict, sizeof verdict) &&
           verdict.outcome == ADMISSION_GRANTED;
}

enum admission admission_seek(struct channel *channel, struct process_info *leader) {
    struct meeting meeting = {.hello.info = process_info_own()};
    meeting.hello.nonce = draw();
    channel_send(channel, CHANNEL_HELLO, 0, &meeting.hello, sizeof meeting.hello);
    bool is_trusted = peer_is_trusted(peer_identify(channel));
    int64_t deadline = deadline_for(is_trusted);
    if (!channel_expect(channel, CHANNEL_CHALLENGE, &meeting.challenge, sizeof meeting.challenge,
                        deadline))
        return ADMISSION_BROKEN;
    if (!is_trusted && !proves_secret(meeting.challenge.secret_proof, LEADER, &meeting)) {
        struct response refusal = {.declines = true};
        channel_send(channel, CHANNEL_RESPONSE, 0, &refusal, sizeof refusal);
        return ADMISSION_STRANGER;
    }

    struct response response = {prove(secret, MEMBER, &meeting), prove(guard, MEMBER, &meeting),
                                false};
    struct verdict verdict;
    channel_send(channel, CHANNEL_RESPONSE, 0, &response, sizeof response);
    if (!channel_expect(channel, CHANNEL_VERDICT, &verdict, sizeof verdict, NEVER))
        return ADMISSION_BROKEN;
    if (verdict.outcome == ADMISSION_STRANGER)
        return ADMISSION_STRANGER;
    if (verdict.outcome != ADMISSION_GRANTED ||
        verdict.guard_proof != prove(guard, LEADER, &meeting))
        return ADMISSION_OTHER_GUARD;
    secret = verdict.secret;
    *leader = verdict.leader;
    leader->name[sizeof leader->name - 1] = '\0';
    process_info_keep_pid(verdict.pid);
    rates_apply(&verdict.rates);
    rates_remember(&verdict.rates);
    return ADMISSION_GRANTED;
}
