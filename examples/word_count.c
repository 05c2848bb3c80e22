// Prints the commonest word of a file. It has three faults for a heap profiler to find:
// a buffer that is far too large, a leak, and a needless copy of every word.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20 };

struct word {
    struct word *next;
    char *text;
    int count;
};

static void *xmalloc(size_t size) {
    void *block = malloc(size);
    if (!block) abort();
    return block;
}

// The peak: the same large buffer for a file of any size.
static char *read_file(FILE *file) {
    char *text = xmalloc(BUFFER_BYTES);
    text[fread(text, 1, BUFFER_BYTES - 1, file)] = '\0';
    return text;
}

// The temporary allocations: most of these copies are freed at once.
static char *lower_case(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = xmalloc(size);
    for (size_t i = 0; i < size; i++) copy[i] = (char)tolower((unsigned char)text[i]);
    return copy;
}

static void count_word(struct word **words, const char *text) {
    char *key = lower_case(text);
    for (struct word *word = *words; word; word = word->next) {
        if (strcmp(word->text, key) == 0) {
            word->count++;
            free(key);
            return;
        }
    }
    struct word *word = xmalloc(sizeof *word);
    *word = (struct word){.next = *words, .text = key, .count = 1};
    *words = word;
}

// The leak: each word is freed, but not its text.
static void free_words(struct word *words) {
    while (words) {
        struct word *next = words->next;
        free(words);
        words = next;
    }
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!file) {
        fputs("usage: word_count READABLE_FILE\n", stderr);
        return 2;
    }
    char *text = read_file(file);
    fclose(file);

    const char *gaps = " \t\n.,;:()\"";
    struct word *words = NULL;
    for (char *token = strtok(text, gaps); token; token = strtok(NULL, gaps)) count_word(&words, token);

    struct word *commonest = words;
    for (struct word *word = words; word; word = word->next)
        if (word->count > commonest->count) commonest = word;
    if (commonest) printf("\"%s\" occurs %d times\n", commonest->text, commonest->count);

    free_words(words);
    free(text);
    return 0;
}
