// Tests that allocate 1,111 bytes in four blocks. A comment `plant: CODE` becomes that code in some builds.
#include <cstdlib>
#include <gtest/gtest.h>

void *volatile kept;

__attribute__((noinline)) static void use(size_t size) {
    kept = malloc(size);
    free(kept);
}

struct Table {
    void *volatile cells = malloc(1);
    ~Table() { free(cells); }
};
Table table;

struct Loading : testing::Test {
    void *volatile buffer;
    void SetUp() override { buffer = malloc(100); }
    void TearDown() override { free(buffer); }
};

TEST_F(Loading, UsesItsBuffer) {
    SCOPED_TRACE("a message, which the harness keeps with the path of this file");
    use(1000);
    // plant: kept = malloc(500000);
    EXPECT_NE(buffer, nullptr);
}

TEST(Parsing, IsSmall) { use(10); }
