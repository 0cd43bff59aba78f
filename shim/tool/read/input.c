#include "shim/tool/read/input.h"

#include "shim/tool/memory.h"
#include "shim/tool/message.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { STEP = 64 << 10, LONGEST_QUOTE = 400 };

#define DEBUG_TEXT "is the text of debug=1 or 2, not a pprof file: ask for it without debug"
#define OTHER_COMPRESSION "is not compressed by gzip: unpack it first"

static const struct {
    const char *start, *meaning;
} signatures[] = {
    {"\177ELF", "is a program or a library, not a profile. A profile has its own names; for a "
                "stripped program, see --debug-dir"},
    {"go 1.", "is a trace, not a profile: open it with go tool trace"},
    {"PERFILE2", "is perf's data, not a pprof file"},
    {"heap profile:", DEBUG_TEXT},
    {"--- mutex", DEBUG_TEXT},
    {"--- contention", DEBUG_TEXT},
    {"goroutine ", DEBUG_TEXT},
    {"threadcreate profile:", DEBUG_TEXT},
    {"\xff\xfe", "was saved as UTF-16 text, as PowerShell's > does: download it with curl -o"},
    {"\x1f\xef\xbf\xbd", "was saved as UTF-8 text, which spoils it: copy it as binary data"},
    {"H4sI", "is in base64: decode it with base64 -d"},
    {"PK\3\4", OTHER_COMPRESSION},
    {"BZh", OTHER_COMPRESSION},
    {"\xfd\x37zXZ", OTHER_COMPRESSION},
    {"\x28\xb5\x2f\xfd", OTHER_COMPRESSION},
};

void input_check_size(const struct buffer *input, size_t size, const char *name) {
    if (size > PPROF_LARGEST_FILE - input->size)
        message_fail("%s is too large: the limit is %d MiB", name, PPROF_LARGEST_FILE >> 20);
}

void input_read(struct buffer *out, int descriptor, const char *name) {
    static char bytes[STEP];
    for (ssize_t size; (size = read(descriptor, bytes, sizeof bytes)) != 0;) {
        if (size > 0) {
            input_check_size(out, (size_t)size, name);
            buffer_append(out, bytes, (size_t)size);
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1);
        } else {
            message_fail("can't read %s: %s", name, strerror(errno));
        }
    }
}

static const char *skip_blanks(const struct buffer *input) {
    return buffer_text(input) + strspn(buffer_text(input), " \t\r\n");
}

const char *input_quote(const struct buffer *input) {
    for (size_t i = 0; i < input->size && i < LONGEST_QUOTE; i++)
        if (iscntrl((unsigned char)input->bytes[i]) && !isspace((unsigned char)input->bytes[i]))
            return "";
    const char *line = skip_blanks(input);
    size_t length = *line == '<' ? 0 : strcspn(line, "\r\n");
    return allocator_text(input->allocator, line, length < LONGEST_QUOTE ? length : LONGEST_QUOTE);
}

const char *input_recognize(const struct buffer *input) {
    if (input->size == 0)
        return "is empty";
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (strncmp(input->bytes, signatures[i].start, strlen(signatures[i].start)) == 0)
            return signatures[i].meaning;
    static const uint64_t gperftools[] = {0, 3};
    if (input->size > sizeof gperftools && memcmp(input->bytes, gperftools, sizeof gperftools) == 0)
        return "is in gperftools' own format: go tool pprof -proto converts it";
    if (strstr(input->bytes, "\n\x1f\x8b"))
        return "has lines of text before its gzip data, as from curl -i or 2>&1";
    if (*skip_blanks(input) == '<')
        return "is a web page, not a profile";
    const char *line = input_quote(input);
    return *line ? memory_format("is text, not a profile. It starts: %s", line) : NULL;
}
