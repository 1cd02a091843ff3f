# shellcheck shell=bash disable=SC2034,SC2154 # common.sh is sourced first
# glibc 2.28, which the packages are linked against.

# shellcheck source=scripts/lib/vendors.sh
source "$root/scripts/lib/vendors.sh"

old_glibc=$cache/glibc-2.28/x86_64-conda-linux-gnu/sysroot
# The system's libgcc_s needs the system's glibc, so conda-forge's stands in for it.
old_libgcc=$cache/glibc-2.28/lib
# Even with --sysroot, the system's compiler would look in the system's folders first.
old_glibc_flags=("-B$old_glibc/usr/lib64" "-L$old_glibc/usr/lib64" "-L$old_libgcc")

fetch_old_glibc() { fetch_conda glibc-2.28 sysroot_linux-64=2.28 libgcc; }

# on_old_glibc LIBRARY_FOLDER PROGRAM ARGUMENT...   Runs it with that glibc's own loader and libraries.
on_old_glibc() {
  LD_BIND_NOW=1 "$old_glibc/lib64/ld-2.28.so" --inhibit-cache --library-path "$old_glibc/lib64:$old_libgcc:$1" "${@:2}"
}
