// Runs code that has no unwind rules, for ever: `assembly WHAT`.
// build: -lgmp -lzstd -lcrypto

#include <dlfcn.h>
#include <gmp.h>
#include <openssl/evp.h>
#include <zstd.h>

#include "tests/hosts/known/known.h"

// A leaf with no frame, one that uses the frame pointer for a number, and one that never returns.
// None has a size.
void frameless(void), clobbers(void), endless(void);
__asm__(".text\n"
        "frameless: mov $1000000, %ecx\n 1: dec %ecx\n jnz 1b\n ret\n"
        "clobbers: push %rbp\n sub $32, %rsp\n xor %ebp, %ebp\n mov $1000000, %ecx\n"
        "1: dec %ecx\n jnz 1b\n add $32, %rsp\n pop %rbp\n ret\n"
        "endless: jmp endless\n");

static void multiply(void) {
    static mpz_t left, right, product;
    if (!mpz_size(left)) {
        mpz_inits(left, right, product, NULL);
        mpz_ui_pow_ui(left, 3, 9000);
        mpz_ui_pow_ui(right, 7, 5000);
    }
    mpz_mul(product, left, right);
}

static char plain[1 << 20], packed[1 << 21];

static void decompress(void) {
    static size_t size;
    for (size_t i = 0; !size && i < sizeof plain; i++)
        plain[i] = (char)(random() % 20);
    size = size ? size : ZSTD_compress(packed, sizeof packed, plain, sizeof plain, 1);
    ZSTD_decompress(plain, sizeof plain, packed, size);
}

static void digest(void) {
    EVP_Digest(plain, sizeof plain, (unsigned char *)packed, NULL, EVP_sha512(), NULL);
}

static void stubs(void) {
    for (int i = 0; i < 100000; i++)
        KEEP(ZSTD_versionNumber());
}

// Never leaves the stub, whose slot is made to point back at it. A stub that is only passed through
// may get no sample at all: at some addresses, the processor takes no interrupt on that one jump.
static void stay_in_stub(void) {
    void *stub, **slot;
    __asm__("lea ZSTD_versionNumber@PLT(%%rip), %0\n lea _GLOBAL_OFFSET_TABLE_(%%rip), %1"
            : "=r"(stub), "=r"(slot));
    KEEP(ZSTD_versionNumber());
    while (*slot != dlsym(RTLD_DEFAULT, "ZSTD_versionNumber"))
        slot++;
    *(void *volatile *)slot = stub;
    KEEP(ZSTD_versionNumber());
}

SITE void true_caller(void (*work)(void)) {
    work();
    KEEP(0);
}

int main(int count, char **arguments) {
    static const struct scene works[] = {{"frameless", frameless}, {"clobbers", clobbers},
                                         {"endless", endless},     {"gmp", multiply},
                                         {"zstd", decompress},     {"crypto", digest},
                                         {"stubs", stubs},         {"stub", stay_in_stub}};
    for (size_t i = 0; i < COUNT(works); i++)
        while (count == 2 && strcmp(arguments[1], works[i].name) == 0)
            true_caller(works[i].play);
    return 2;
}
