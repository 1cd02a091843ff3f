/* Parses a file and finds each image's bytes. The number is how many images it must have. */

#include "measure.h"

#include <offload.h>

static const void *bytes;
static size_t size, expected, repeats;

static void parse_batch(void) {
  for (size_t repeat = 0; repeat < repeats; repeat++) {
    offload_binary_t binary;
    const void *image;
    size_t image_size;
    MUST(binary_parse(bytes, size, &binary));
    for (size_t i = 0; i < expected; i++)
      MUST(binary_image_data(binary, i, &image, &image_size));
    MUST(binary_destroy(binary));
  }
}

WORK(parse) {
  bytes = map_file(file, &size);
  expected = number;
  repeats = 1 + BATCH / expected;
  measure(1, (long)repeats, parse_batch);
}
