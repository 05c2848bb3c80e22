// Deep inlining of templates, most of them without a linkage name.
#include <algorithm>
#include <vector>

namespace {
struct Item {
    int weight;
};
} // namespace

int main(int count, char **) {
    std::vector<Item> items;
    for (int i = 0; i < count; i++) items.push_back({i});
    std::sort(items.begin(), items.end(), [](const Item &a, const Item &b) { return a.weight < b.weight; });
    return items.front().weight;
}
