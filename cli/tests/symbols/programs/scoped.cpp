#include <cstddef>

extern "C" void probe(const char *label);

#define INLINE inline __attribute__((always_inline))
#define OUTLINE __attribute__((noinline))

volatile int sink;

namespace app {
template <class T> struct Box {
    INLINE void fill(T) { probe("member"); /* in fill */ }
};

namespace {
struct Cache {
    INLINE void grow(const char *, const std::size_t) const { probe("anonymous"); }
};
} // namespace

static OUTLINE void local(Box<int> &, void (*)(int)) {
    probe("static");
    sink = 1;
}

extern "C" OUTLINE void c_entry() {
    probe("extern-c");
    sink = 2;
}

OUTLINE void run(int count) {
    Box<int> box;
    box.fill(count); /* in run */
    Cache().grow("", 1);
    local(box, nullptr);
    auto lambda = [&](long) __attribute__((always_inline)) { probe("lambda"); };
    lambda(1);
    sink = 3;
}
} // namespace app

int main() {
    app::run(sink);
    app::c_entry();
}
