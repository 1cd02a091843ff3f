// LLVM's readers, doing the work of binaries.c.

#include "measure.h"

#include <llvm/Object/OffloadBinary.h>

namespace {

llvm::MemoryBufferRef buffer;
size_t expected;

void create_batch() {
  for (int i = 0; i < BATCH; i++) {
    auto binary = llvm::object::OffloadBinary::create(buffer);
    MUST(!binary || (*binary)->getImage().empty());
  }
}

void extract_all() {
  llvm::SmallVector<llvm::object::OffloadFile> files;
  MUST(llvm::object::extractOffloadBinaries(buffer, files) || files.size() != expected);
}

} // namespace

WORK(parse) {
  size_t size = 0;
  const auto *bytes = static_cast<const char *>(map_file(file, &size));
  buffer = {{bytes, size}, file};
  expected = number;
  number == 1 ? measure(1, BATCH, create_batch) : measure(1, 1, extract_all);
}
