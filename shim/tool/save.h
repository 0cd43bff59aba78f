// What the tool writes. It fails, with the cause, if that can't be done.
#pragma once

#include "shim/support/buffer.h"
#include "shim/tool/options.h"
#include "shim/tool/section.h"

// To standard output. A reader that has had enough, as `head` does, is no error.
void save_print(const struct buffer *text);

// The files of --html and --output, where `-` is standard output. Each appears whole or not at all.
void save_files(const struct options *options, const struct section *section, bool is_change);

// True if one of those files is standard output, which then has no room for a table.
bool save_takes_stdout(const struct options *options);
