// Fills the gaps in glibc 2.17's headers. The portable build includes this ahead of every source.
#pragma once
#ifndef __ASSEMBLER__
#include <elf.h>

// They define a `union wait`, whose tag we use for a struct.
#define wait bsd_wait
#include <stdlib.h>
#include <sys/wait.h>
#undef wait

#ifndef SHF_COMPRESSED
#define SHF_COMPRESSED (1 << 11)
#define ELFCOMPRESS_ZLIB 1
typedef struct {
    Elf64_Word ch_type, ch_reserved;
    Elf64_Xword ch_size, ch_addralign;
} Elf64_Chdr;
#endif

#endif
