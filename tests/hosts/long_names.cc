// Holds memory under a name too long for any screen, and at the end of a mutual recursion.
#include <cstdio>
#include <cstdlib>

#define KEPT __attribute__((noipa))
#define STAY() __asm__ volatile("" ::: "memory")

static void *volatile last;

namespace warehouse_management::persistence_layer::serialization_details::version_two {
struct AnOrderWithAllOfItsLinesAndDiscounts;
struct AnAddressAsTheCarrierWantsItWritten;

template <typename Record, int Width> struct Codec {
    template <typename Field> KEPT static void encode_record(Record *, Field *) {
        last = malloc(24 << 20);
    }
    template <typename Field> static void encode_record(Field *);
};

KEPT void store() {
    Codec<AnOrderWithAllOfItsLinesAndDiscounts, 4>::encode_record(
        nullptr, static_cast<AnAddressAsTheCarrierWantsItWritten *>(nullptr));
    STAY();
}
} // namespace warehouse_management::persistence_layer::serialization_details::version_two

KEPT void parse_sum(int depth);

KEPT void parse_atom(int depth) {
    if (depth == 0)
        last = malloc(8 << 20);
    else
        parse_sum(depth - 1);
    STAY();
}

KEPT void parse_product(int depth) {
    parse_atom(depth);
    STAY();
}

KEPT void parse_sum(int depth) {
    parse_product(depth);
    STAY();
}

int main() {
    warehouse_management::persistence_layer::serialization_details::version_two::store();
    parse_sum(29);
    puts("ready");
    fflush(stdout);
    getchar();
}
