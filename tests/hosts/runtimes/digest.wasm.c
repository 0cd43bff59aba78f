// Known work for WebAssembly: `heavy_block` does three times as much as `light_block`.
__attribute__((import_name("progress"))) unsigned progress(unsigned);

static unsigned mix(unsigned hash, int rounds) {
    for (int i = 0; i < rounds; i++)
        hash = (hash ^ hash >> 7) * 2654435761U + (unsigned)i;
    return hash;
}

unsigned heavy_block(unsigned hash, int rounds) {
    return mix(hash, 3 * rounds);
}

unsigned light_block(unsigned hash, int rounds) {
    return mix(hash, rounds);
}

// Neither compiler can inline a call through these.
unsigned (*volatile heavy)(unsigned, int) = heavy_block;
unsigned (*volatile light)(unsigned, int) = light_block;

__attribute__((export_name("digest"))) unsigned digest(int rounds) {
    return progress(light(heavy(1, rounds), rounds)) + 1;
}
