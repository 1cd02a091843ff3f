#pragma once

/* Names the target region whose call into libomptarget returns to `call_site`: by its kernel's
 * symbol if that can be told, else as function+offset, else as file+offset. The caller frees the
 * name, which is null if the address is in no loaded file. */
char *call_site_describe(const void *call_site);
