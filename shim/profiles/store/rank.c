#include "shim/profiles/store/rank.h"

#include <math.h>
#include <string.h>

// The recency weights add up to about 1, and the first few rows have about the same.
enum { RECENCY_DIVISOR = 8, RECENCY_OFFSET = 16 };

void rank_add_up(struct rank *rank, struct rank_row row) {
    for (size_t i = 0; i < RANK_MEASURES; i++)
        rank->totals[i] += fabs((double)row.measures[i]);
}

float rank_score(const struct rank *rank, struct rank_row row) {
    double score =
        row.age == RANK_AGELESS ? 0 : 1 / (RECENCY_DIVISOR * ((double)row.age + RECENCY_OFFSET));
    for (size_t i = 0; i < RANK_MEASURES; i++) {
        double share = row.measures[i] ? fabs((double)row.measures[i]) / (rank->totals[i] + 1) : 0;
        score = share > score ? share : score;
    }
    return score < 1 ? (float)score : 1;
}

// A float's exponent and the top three bits of its fraction, which rise with its value.
static unsigned grade_of(float score) {
    enum { LOW_FRACTION_BITS = 20 };
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits >> LOW_FRACTION_BITS;
}

void rank_count(struct rank_cutoff *cutoff, float score) {
    cutoff->counts[grade_of(score)]++;
}

void rank_set_limit(struct rank_cutoff *cutoff, size_t kept) {
    cutoff->grade = RANK_GRADES - 1;
    while (cutoff->grade > 0 && cutoff->counts[cutoff->grade] <= kept)
        kept -= cutoff->counts[cutoff->grade--];
    cutoff->left_over = kept;
}

bool rank_keeps(struct rank_cutoff *cutoff, float score) {
    bool is_last_grade = grade_of(score) == cutoff->grade && cutoff->left_over > 0;
    cutoff->left_over -= is_last_grade;
    return is_last_grade || grade_of(score) > cutoff->grade;
}
