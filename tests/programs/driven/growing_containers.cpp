// Containers that grow by allocating, copying and freeing.
#include <sstream>
#include <string>
#include <vector>

#define OWN __attribute__((noipa))
const void *volatile kept;

OWN void numbers(int count) {
    std::vector<int> all;
    for (int number = 0; number < count; number++) all.push_back(number);
    kept = all.data();
}

OWN void names() {
    const std::string name(40, 'x');
    std::vector<std::string> all;
    for (int count = 0; count < 1000; count++) all.push_back(name);
    kept = all.data();
}

OWN void text() {
    std::string all;
    for (int count = 0; count < 30000; count++) all += 'x';
    kept = all.data();
}

OWN void stream() {
    std::ostringstream all;
    for (int count = 0; count < 20000; count++) all << count << ' ';
    kept = &all;
}

OWN void exactly() {
    std::vector<long> all;
    for (int count = 1; count <= 500; count++) all.reserve(count);
    kept = all.data();
}

int main() {
    numbers(40);
    numbers(400);
    numbers(4000);
    names();
    text();
    stream();
    exactly();
}
