#include "peers.h"

#include <mutex>
#include <vector>

namespace {

struct LockedPool {
  std::mutex mutex;
  std::vector<void *> resources;
  size_t next_free = 0;
};

} // namespace

void *locked_pool_create(size_t size) {
  auto *pool = new LockedPool;
  for (size_t i = 0; i < size; i++)
    pool->resources.push_back(new char);
  return pool;
}

int locked_pool_acquire(void *handle, void **resource) {
  auto &pool = *static_cast<LockedPool *>(handle);
  const std::scoped_lock lock(pool.mutex);
  if (pool.next_free == pool.resources.size())
    return 1;
  *resource = pool.resources[pool.next_free++];
  return 0;
}

int locked_pool_release(void *handle, void *resource) {
  auto &pool = *static_cast<LockedPool *>(handle);
  const std::scoped_lock lock(pool.mutex);
  pool.resources[--pool.next_free] = resource;
  return 0;
}

int empty_call(const void *) { return 0; }
