#include "shim/symbols/long_names.h"

#include <string.h>

// What an `E` closes.
enum group { PLAIN, LITERAL, LAMBDA };

enum { MAX_DEPTH = 1024 };

struct scan {
    struct cursor *cursor;
    char *symbol;
    size_t length;
    size_t depth, arguments_depth; // the second is 0 outside template arguments
    uint8_t groups[MAX_DEPTH];
};

static char peek(const struct scan *scan) {
    struct cursor ahead = *scan->cursor;
    return (char)cursor_byte(&ahead);
}

static char take(struct scan *scan) {
    char letter = (char)cursor_byte(scan->cursor);
    if (!letter || scan->length == TEXT_SIZE - 1)
        cursor_fail(scan->cursor);
    else if (!scan->arguments_depth)
        scan->symbol[scan->length++] = letter;
    return letter;
}

static void take_through(struct scan *scan, char last) {
    while (take(scan) != last && !scan->cursor->failed)
        ;
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static void take_identifier(struct scan *scan, char first_digit) {
    size_t length = (size_t)(first_digit - '0');
    while (is_digit(peek(scan)) && length < TEXT_SIZE)
        length = 10 * length + (size_t)(take(scan) - '0');
    while (length-- > 0 && !scan->cursor->failed)
        take(scan);
}

static void open_group(struct scan *scan, enum group group) {
    if (scan->depth + 1 == MAX_DEPTH)
        cursor_fail(scan->cursor);
    else
        scan->groups[++scan->depth] = group;
}

static void close_group(struct scan *scan) {
    if (scan->groups[scan->depth] == LAMBDA)
        take_through(scan, '_');
    if (scan->depth == scan->arguments_depth)
        scan->arguments_depth = 0;
    scan->depth -= scan->depth > 0;
}

static void take_token(struct scan *scan) {
    if (peek(scan) == 'I' && !scan->arguments_depth)
        scan->arguments_depth = scan->depth + 1;
    char letter = take(scan), next = peek(scan);
    bool is_pair = letter == 'D' || letter == 'C' || (letter == 'S' && next >= 'a') ||
                   (letter == 'U' && next == 'l') || (letter == 'L' && next == '_');
    if (is_pair)
        take(scan);
    if (is_digit(letter))
        take_identifier(scan, letter);
    else if (letter == 'E')
        close_group(scan);
    else if (letter == 'L' && scan->arguments_depth)
        return open_group(scan, is_pair ? PLAIN : LITERAL);
    else if (letter == 'U' && is_pair)
        return open_group(scan, LAMBDA);
    else if (strchr("INJXFZ", letter) || (letter == 'D' && (next == 'T' || next == 't')))
        return open_group(scan, PLAIN);
    else if ((strchr("STAU", letter) && !is_pair) || (letter == 'D' && next == 'v'))
        take_through(scan, '_');
    // A literal's type has ended, and its digits are no length.
    if (scan->groups[scan->depth] == LITERAL && peek(scan) != 'I') {
        take_through(scan, 'E');
        scan->depth--;
    }
}

bool long_names_shorten(struct cursor *cursor, char symbol[TEXT_SIZE]) {
    struct scan scan = {cursor, .symbol = symbol};
    take_through(&scan, 'Z');
    bool is_nested = peek(&scan) == 'N';
    for (bool is_named = false; !cursor->failed && (!is_named || scan.depth > 0);) {
        is_named |= is_nested || is_digit(peek(&scan));
        take_token(&scan);
    }
    symbol[scan.length] = '\0';
    return !cursor->failed;
}
