// Makes libstdc++ keep blocks. With an argument, it also leaks in a constructor and through a container.
#include "case.h"
#include <iostream>
#include <locale>
#include <stdexcept>
#include <thread>
#include <vector>

SITE __attribute__((constructor)) void site_constructor(int count) {
    if (count > 1) KEEP(new char[77]);
}

SITE void site_container() { KEEP(new std::vector<int>(100)); }

int main(int count, char **) {
    std::ios::sync_with_stdio(false);
    std::cout << std::locale("C.UTF-8").name() << std::endl;
    std::thread([] {
        thread_local std::string text(100, 'x');
        try {
            throw std::runtime_error(text);
        } catch (const std::exception &) {
        }
    }).join();
    if (count > 1) site_container();
}
