/* Names for kernels. OMPT gives none: only the place in the program that launched one. */

#pragma once

/* The name of the kernel with this key, or with none, of the one that is launched from `call_site`.
 * It is never null, and never freed. */
const char *kernel_name(const void *call_site, const void *key);

/* A call site may mean another kernel from now on. */
void kernel_names_expire(void);
