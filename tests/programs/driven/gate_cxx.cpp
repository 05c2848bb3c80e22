// Built twice by the gate's tests. A comment `plant: CODE` or `move: CODE` becomes that code in some builds.
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

void *volatile kept;
static std::vector<int> table(1000);

namespace {
template <class T> struct Cart {
    std::vector<T> items;
    void add(T item) { items.push_back(item); }
};
}

namespace shop {
__attribute__((noinline)) void index(int count) {
    // move: auto renumbering = [] { kept = nullptr; }; renumbering();
    std::map<int, std::string> names;
    std::function<void(int)> add = [&](int key) { names[key] = std::string(100, 'x'); };
    for (int key = 0; key < count; key++) add(key);
}

void checkout() {
    auto receipt = std::make_unique<char[]>(4000);
    kept = receipt.get();
    // plant: kept = new char[500000];
}
}

int main() {
    shop::index(200);
    Cart<long> cart;
    for (int i = 0; i < 1000; i++) cart.add(i);
    kept = cart.items.data();
    shop::checkout();
}
