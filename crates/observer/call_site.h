#pragma once

/* Names the target region whose call into libomptarget returns to `call_site`, and passes `key` if
 * that is not null: by its kernel's symbol if that is sure, else as function+offset, else as
 * file+offset. The caller frees the name, which is null if the address is in no loaded file. */
char *call_site_describe(const void *call_site, const void *key);
