// Known work for WebAssembly: `heavy_block` does three times as much as `light_block`.
__attribute__((import_name("progress"))) unsigned progress(unsigned);

static unsigned mix(unsigned hash, int rounds) {
    for (int i = 0; i < rounds; i++)
        hash = (hash ^ hash >> 7) * 2654435761U + (unsigned)i;
    return hash;
}

__attribute__((noinline)) unsigned heavy_block(unsigned hash, int rounds) {
    return mix(hash, 3 * rounds);
}

__attribute__((noinline)) unsigned light_block(unsigned hash, int rounds) {
    return mix(hash, rounds);
}

__attribute__((export_name("digest"))) unsigned digest(int rounds) {
    return progress(light_block(heavy_block(1, rounds), rounds)) + 1;
}
