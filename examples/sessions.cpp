// Serves requests for some users. It has two faults for a heap profiler to find:
// a cycle of shared pointers that is never freed, and a log that grows until the program ends.
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <track.h>
#include <vector>

struct Session;

struct Upload {
    std::shared_ptr<Session> owner;
    std::vector<char> data;
};

struct Session {
    std::string user;
    std::shared_ptr<Upload> upload;
};

class Server {
    std::map<int, std::shared_ptr<Session>> sessions;
    std::vector<std::string> log;

public:
    void open(int id) {
        sessions[id] = std::make_shared<Session>();
        sessions[id]->user = "user" + std::to_string(id);
    }

    // The leak: the session and its upload keep each other alive.
    void upload(int id) {
        auto upload = std::make_shared<Upload>();
        upload->owner = sessions[id];
        upload->data.resize(4096);
        sessions[id]->upload = upload;
    }

    // The growth: the log is freed at exit, so it never counts as a leak.
    void close(int id) {
        log.push_back("closed the session of " + sessions[id]->user);
        sessions.erase(id);
    }
};

static void serve(Server &server, int first, int count) {
    for (int id = first; id < first + count; id++) {
        server.open(id);
        if (id % 100 == 0) server.upload(id);
        server.close(id);
    }
}

int main() {
    Server server;
    serve(server, 0, 1000);
    track_mark("warm");
    serve(server, 1000, 19000);
    track_mark("done");
    std::puts("served 20000 requests");
}
