#include "case.h"

SITE int site_plugin(int count) {
    char *zeroes = calloc(count, 1);
    KEEP(zeroes);
    int result = 2 * count + zeroes[count - 1];
    free(zeroes);
    return result;
}
