#include "sources.h"

#include <stdlib.h>
#include <string.h>

static const construct_t *(*last_construct)(void);

void sources_listen(const preload_t *preload) { last_construct = preload->last_construct; }

/* Copies the field after the `;` at `*text` to `*room`, and moves both on. Null if it is unknown.
 */
static const char *take_field(const char **text, char **room, const char *room_end) {
  if (**text != ';' || *room == room_end)
    return NULL;
  const char *start = *text + 1;
  *text = strchrnul(start, ';');
  const size_t length = *text - start, most = room_end - *room - 1;
  char *field = *room;
  *room = mempcpy(field, start, length < most ? length : most);
  *(*room)++ = 0;
  return length == 0 || strcmp(field, "unknown") == 0 ? NULL : field;
}

void source_read(source_t *source, const void *call_site) {
  const construct_t *last = last_construct ? last_construct() : NULL;
  /* An entry of the runtime's that we do not wrap leaves an earlier construct there. */
  source->construct = last && last->call_site == call_site ? *last : (construct_t){0};
  offload_location_t *location = &source->location;
  *location = (offload_location_t){.struct_size = sizeof *location, .code = call_site};
  const char *text = source->construct.place, *end = source->place + sizeof source->place;
  char *room = source->place;
  location->file = text ? take_field(&text, &room, end) : NULL;
  if (!location->file)
    return;
  location->function = take_field(&text, &room, end);
  location->line = *text ? (uint32_t)strtoul(text + 1, NULL, 10) : 0;
}

/* A struct's item holds those of its members, so the smallest is the one that is meant. */
static const char *name_of(const construct_t *construct, const char *data, size_t size) {
  const char *name = NULL;
  size_t smallest = SIZE_MAX;
  for (uint32_t i = 0; construct->names && data && i < construct->count; i++) {
    const size_t offset = (uintptr_t)data - (uintptr_t)construct->starts[i];
    const size_t length = (size_t)construct->sizes[i];
    /* An allocation may be padded, so a longer one that starts there counts too. */
    const bool holds = offset == 0 ? length != 0 : offset < length && size <= length - offset;
    const size_t misfit = length >= size ? length - size : SIZE_MAX / 2 - length;
    if (holds && misfit < smallest && construct->names[i]) {
      smallest = misfit;
      name = construct->names[i];
    }
  }
  return name;
}

const offload_location_t *source_of(source_t *source, const void *host_data, size_t size) {
  const char *name = name_of(&source->construct, host_data, size);
  char *room = source->variable;
  source->location.variable =
      name ? take_field(&name, &room, room + sizeof source->variable) : NULL;
  return source->location.struct_size ? &source->location : NULL;
}
