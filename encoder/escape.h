// Text from the host, made to stay text. Bytes that are not UTF-8 become U+FFFD.
#pragma once

#include "shim/support/buffer.h"

// A JSON string with its quotes, which is also safe inside a script element.
void escape_json(struct buffer *out, const char *text);

// For an element's content or a quoted attribute.
void escape_html(struct buffer *out, const char *text);

// For one line of plain text: line breaks, tabs and other control characters become spaces.
void escape_line(struct buffer *out, const char *text);

// As escape_line, and each ASCII character in `reserved` becomes the one at the same index of
// `instead`.
void escape_field(struct buffer *out, const char *text, const char *reserved, const char *instead);
