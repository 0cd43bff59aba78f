// A whole refusal as one string, for when there is no exchange or no memory to build one with.
#pragma once

// Its headers are those that Go's errors have.
#define CANNED_REFUSAL(status_line, line)                                                          \
    status_line "\r\n"                                                                             \
                "Content-Type: text/plain; charset=utf-8\r\n"                                      \
                "X-Content-Type-Options: nosniff\r\n"                                              \
                "X-Go-Pprof: 1\r\n"                                                                \
                "Connection: close\r\n\r\n" line "\n"
