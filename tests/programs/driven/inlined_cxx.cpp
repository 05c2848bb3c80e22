// Leaks through a standard container, from an inlined method of a template.
#include "case.h"
#include <vector>

namespace shop {

template <typename T> struct Cart {
    std::vector<T> items;

    __attribute__((always_inline)) void grow(size_t count) {
        items.reserve(count);  // inner
        KEEP(items.data());
    }
};

__attribute__((noipa)) void fill(Cart<char> &cart) {
    cart.grow(12345);  // outer
}

}  // namespace shop

int main() {
    shop::fill(*new shop::Cart<char>);  // main
    return 0;
}
