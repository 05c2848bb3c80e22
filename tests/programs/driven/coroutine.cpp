// Allocates in the body of a coroutine.
// build: -std=c++20
#include "case.h"
#include <coroutine>

namespace app {
struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

__attribute__((noinline)) Task fill(int size) {
    KEEP(malloc(size));
    co_return;
}
}

int main(int count, char **) { app::fill(100 + count).handle.resume(); }
