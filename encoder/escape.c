#include "encoder/escape.h"

#include "shim/support/utf8.h"

#include <string.h>

enum { DELETE = 0x7f };

static bool is_control(uint32_t code) {
    switch (code) {
    case 0 ... ' ' - 1:
    case DELETE ... 0x9f:
    case 0x2028 ... 0x2029: // the line and paragraph separators
    case 0x61c:             // Unicode's Bidi_Control, which reorder the text around them
    case 0x200e ... 0x200f:
    case 0x202a ... 0x202e:
    case 0x2066 ... 0x2069:
        return true;
    default:
        return false;
    }
}

static const char *find(const char *set, uint32_t code) {
    return code < DELETE ? strchr(set, (int)code) : NULL;
}

// Appends `*text` up to the next character that is a control or in `special`, and moves past it.
// Gives that character, which at the end is 0.
static uint32_t append_plain(struct buffer *out, const char **text, const char *special) {
    for (const char *run = *text;;) {
        const char *start = *text;
        struct utf8_character character = utf8_next(text);
        bool is_special = is_control(character.code) || find(special, character.code);
        if (!is_special && character.bytes == start)
            continue;
        buffer_append(out, run, (size_t)(start - run));
        if (is_special)
            return character.code;
        buffer_append(out, character.bytes, character.size);
        run = *text;
    }
}

void escape_json(struct buffer *out, const char *text) {
    buffer_append_text(out, "\"");
    for (uint32_t code; (code = append_plain(out, &text, "\"\\<>&"));) {
        if (code == '"' || code == '\\')
            buffer_format(out, "\\%c", (char)code);
        else
            buffer_format(out, "\\u%04x", code);
    }
    buffer_append_text(out, "\"");
}

void escape_html(struct buffer *out, const char *text) {
    static const char special[] = "&<>\"'\n\t";
    static const char *const instead[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;", "\n", "\t"};
    for (uint32_t code; (code = append_plain(out, &text, special));) {
        const char *found = find(special, code);
        buffer_append_text(out, found ? instead[found - special] : " ");
    }
}

void escape_field(struct buffer *out, const char *text, const char *reserved, const char *instead) {
    for (uint32_t code; (code = append_plain(out, &text, reserved));) {
        const char *found = find(reserved, code);
        buffer_append(out, found ? &instead[found - reserved] : " ", 1);
    }
}

void escape_line(struct buffer *out, const char *text) {
    escape_field(out, text, "", "");
}
