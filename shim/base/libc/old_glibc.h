// What glibc 2.17's headers lack. The portable build includes this ahead of every source.
#pragma once
#ifndef __ASSEMBLER__
#include <elf.h>

#ifndef SHF_COMPRESSED
#define SHF_COMPRESSED (1 << 11)
#define ELFCOMPRESS_ZLIB 1
typedef struct {
    Elf64_Word ch_type, ch_reserved;
    Elf64_Xword ch_size, ch_addralign;
} Elf64_Chdr;
#endif

#endif
