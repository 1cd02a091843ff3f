// Thin C++17 owners over offload.h. They need neither exceptions nor RTTI: what can fail returns
// a status, and gives its result through a reference that it leaves alone on failure.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception

#ifndef OFFLOAD_HPP
#define OFFLOAD_HPP

#include "offload.h"

#include <cstdlib>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

// Not `offload`, which LLVM's plugins already see as `llvm::offload`.
namespace offloadpp {

// A zeroed struct of offload.h, with its `struct_size` set.
template <class Struct> Struct sized() {
  Struct value{};
  value.struct_size = sizeof value;
  return value;
}

// Owns a value, and gives it to `End` unless it is empty by then. It can be moved, not copied.
template <class Value, auto End> class Owner {
public:
  Owner() = default;
  explicit Owner(Value value) : value_(value), is_set_(true) {}
  Owner(Owner &&other) noexcept : value_(other.value_), is_set_(other.is_set_) { other.release(); }
  Owner &operator=(Owner &&other) noexcept {
    Owner taken(std::move(other));
    std::swap(value_, taken.value_);
    std::swap(is_set_, taken.is_set_);
    return *this;
  }
  Owner(const Owner &) = delete;
  Owner &operator=(const Owner &) = delete;
  ~Owner() { reset(); }

  explicit operator bool() const { return is_set_; }
  const Value &get() const { return value_; }
  // Gives the value up without ending it.
  Value release() {
    is_set_ = false;
    return std::exchange(value_, Value{});
  }
  // Ends the value now, for a caller who wants the status.
  offload_status_t reset() { return is_set_ ? End(release()) : OFFLOAD_OK; }

protected:
  // Owns what `call(arguments..., &value)` makes.
  template <class Call, class... Arguments>
  offload_status_t make(Call call, Arguments... arguments) {
    Value value{};
    const offload_status_t status = call(arguments..., &value);
    if (status == OFFLOAD_OK)
      *this = Owner(value);
    return status;
  }

private:
  Value value_{};
  bool is_set_ = false;
};

namespace detail {

struct Loan {
  offload_pool_t pool;
  void *resource;
};

struct Allocation {
  offload_device_t device;
  void *block;
  offload_stream_t stream;
};

struct Pinning {
  offload_device_t device;
  void *start;
};

inline offload_status_t unpin(Pinning pinning) {
  return offload_memory_unpin(pinning.device, pinning.start);
}
inline offload_status_t stop(bool) { return offload_runtime_stop(); }
inline offload_status_t give_back(Loan loan) { return pool_release(loan.pool, loan.resource); }
inline offload_status_t deallocate(Allocation allocation) {
  return offload_memory_free(allocation.device, allocation.block, allocation.stream);
}

inline offload_status_t adopt(offload_device_t device, void *native, offload_stream_t *stream) {
  return offload_stream_adopt(device, native, stream);
}
inline offload_status_t adopt(offload_device_t device, void *native, offload_event_t *event) {
  return offload_event_adopt(device, native, event);
}
inline offload_record_t named(uint32_t kind, const char *name, const offload_location_t *location) {
  auto record = sized<offload_record_t>();
  record.kind = kind;
  record.name = name;
  record.location = location;
  return record;
}

template <class To, class From> To same_bits(const From &from) {
  static_assert(std::is_trivially_copyable_v<To> && std::is_trivially_copyable_v<From> &&
                    sizeof(To) <= sizeof(void *) && sizeof(From) <= sizeof(void *),
                "a resource is a plain value no larger than a pointer");
  To to{};
  std::memcpy(static_cast<void *>(&to), static_cast<const void *>(&from),
              sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

} // namespace detail

// One start of the runtime.
class Runtime : public Owner<bool, detail::stop> {
public:
  [[nodiscard]] offload_status_t start() {
    return make([](bool *) { return offload_runtime_start(); });
  }
  // Only the backends in a list such as "cuda,host".
  [[nodiscard]] offload_status_t start(const char *backends) {
    return make([=](bool *) { return offload_runtime_start_backends(backends); });
  }
};

// A parsed binary. The bytes must outlast it.
class Binary : public Owner<offload_binary_t, binary_destroy> {
public:
  [[nodiscard]] offload_status_t parse(const void *bytes, size_t size) {
    return make(binary_parse, bytes, size);
  }
};

// Whether the bytes hold an image that runs on this processor. If not, `offload_last_error` says
// why.
inline bool image_fits(std::string_view bytes, const char *triple, const char *arch) {
  Binary binary;
  size_t index = 0;
  return binary.parse(bytes.data(), bytes.size()) == OFFLOAD_OK &&
         binary_select(binary.get(), triple, arch, &index) == OFFLOAD_OK;
}

// A loaded image.
class Module : public Owner<offload_module_t, offload_module_unload> {
public:
  [[nodiscard]] offload_status_t load(offload_device_t device, const void *bytes, size_t size) {
    return make(offload_module_load, device, bytes, size);
  }
};

// A block of memory. It is freed on the stream in its options, if they name one.
class Block : public Owner<detail::Allocation, detail::deallocate> {
public:
  [[nodiscard]] offload_status_t alloc(offload_device_t device, size_t size,
                                       const offload_alloc_options_t *options = nullptr) {
    return make([&](detail::Allocation *allocation) {
      *allocation = {device, nullptr, options ? options->stream : nullptr};
      return offload_memory_alloc(device, size, options, &allocation->block);
    });
  }
  void *get() const { return Owner::get().block; }
  void *release() { return Owner::release().block; }
};

// Keeps some of the program's own host memory pinned.
class Pinned : public Owner<detail::Pinning, detail::unpin> {
public:
  [[nodiscard]] offload_status_t pin(offload_device_t device, void *start, size_t size) {
    return make([&](detail::Pinning *pinning) {
      *pinning = {device, start};
      return offload_memory_pin(device, start, size);
    });
  }
};

// A resource that is out of a pool. It may outlive the pool, which then has destroyed it.
template <class Resource> class Lease : public Owner<detail::Loan, detail::give_back> {
public:
  [[nodiscard]] offload_status_t acquire(offload_pool_t pool) { return borrow(pool_acquire, pool); }
  [[nodiscard]] offload_status_t acquire_wait(offload_pool_t pool, uint64_t timeout_ns) {
    return borrow(pool_acquire_wait, pool, timeout_ns);
  }
  // For a stream or an event: it stands for the program's own, which must outlast it.
  [[nodiscard]] offload_status_t adopt(offload_device_t device, void *native) {
    return make([&](detail::Loan *loan) {
      constexpr bool is_stream = std::is_same_v<Resource, offload_stream_t>;
      Resource adopted{};
      offload_status_t status = offload_device_pools(device, is_stream ? &loan->pool : nullptr,
                                                     is_stream ? nullptr : &loan->pool);
      if (status == OFFLOAD_OK)
        status = detail::adopt(device, native, &adopted);
      loan->resource = adopted;
      return status;
    });
  }
  Resource get() const { return detail::same_bits<Resource>(Owner::get().resource); }
  Resource release() { return detail::same_bits<Resource>(Owner::release().resource); }

private:
  template <class Call, class... More>
  offload_status_t borrow(Call call, offload_pool_t pool, More... more) {
    return make([&](detail::Loan *loan) {
      loan->pool = pool;
      return call(pool, more..., &loan->resource);
    });
  }
};

using Stream = Lease<offload_stream_t>;
using Event = Lease<offload_event_t>;

// A pool over an allocator, which must outlast it, must not throw, and has:
//   using Resource = ...;          a plain value no larger than a pointer
//   int create(Resource &);        0 on success
//   int destroy(Resource);
//   const char *describe(int);     optional: why one of those has just failed on this thread
template <class Allocator> class Pool : public Owner<offload_pool_t, pool_destroy> {
public:
  using Resource = typename Allocator::Resource;

  [[nodiscard]] offload_status_t create(Allocator &allocator, size_t initial_size = 0,
                                        size_t max_size = 0) {
    const offload_pool_config_t config{
        sizeof config,          &allocator, create_one, destroy_one, initial_size, max_size,
        describer<Allocator>(0)};
    return make(pool_create, &config);
  }
  [[nodiscard]] offload_status_t acquire(Lease<Resource> &lease) const {
    return lease.acquire(get());
  }
  [[nodiscard]] offload_status_t acquire_wait(Lease<Resource> &lease, uint64_t timeout_ns) const {
    return lease.acquire_wait(get(), timeout_ns);
  }

  // These lend with no lease, so the caller gives each resource back.
  [[nodiscard]] offload_status_t acquire(Resource &resource) const {
    void *taken = nullptr;
    const offload_status_t status = pool_acquire(get(), &taken);
    if (status == OFFLOAD_OK)
      resource = detail::same_bits<Resource>(taken);
    return status;
  }
  // All or none.
  [[nodiscard]] offload_status_t acquire_many(size_t count, Resource *resources) const {
    void *few[8];
    const bool is_few = count <= sizeof few / sizeof *few;
    void **taken = is_few ? few : static_cast<void **>(std::calloc(count, sizeof *few));
    if (!taken)
      return OFFLOAD_ERROR_OUT_OF_MEMORY;
    const offload_status_t status = pool_acquire_many(get(), count, taken);
    for (size_t i = 0; status == OFFLOAD_OK && i < count; i++)
      resources[i] = detail::same_bits<Resource>(taken[i]);
    if (!is_few)
      std::free(static_cast<void *>(taken));
    return status;
  }
  offload_status_t give_back(Resource resource) const {
    return pool_release(get(), detail::same_bits<void *>(resource));
  }

private:
  using Describe = decltype(offload_pool_config_t::describe);
  template <class Own, class = decltype(std::declval<Own &>().describe(0))>
  static Describe describer(int) {
    return [](void *allocator, int code) noexcept -> const char * {
      return static_cast<Own *>(allocator)->describe(code);
    };
  }
  template <class> static Describe describer(long) { return nullptr; }

  static int create_one(void *allocator, void **out) noexcept {
    Resource resource{};
    const int code = static_cast<Allocator *>(allocator)->create(resource);
    *out = detail::same_bits<void *>(resource);
    return code;
  }
  static int destroy_one(void *allocator, void *resource) noexcept {
    return static_cast<Allocator *>(allocator)->destroy(detail::same_bits<Resource>(resource));
  }
};

// A profiler whose hooks do nothing until they are overridden. They run as the callbacks of
// `offload_profiler_config_t` do, and must not throw.
class Profiler {
public:
  using Record = offload_record_t;

  Profiler() = default;
  Profiler(const Profiler &) = delete;
  Profiler &operator=(const Profiler &) = delete;
  virtual ~Profiler() = default;

  // What this returns is the `data` of the operation's other hook.
  virtual void *on_begin(const Record &) { return nullptr; }
  virtual void on_device_init(const Record &) {}
  virtual void on_device_deinit(const Record &) {}
  virtual void on_clock(const Record &) {}
  virtual void on_load(const Record &, void * /*data*/) {}
  virtual void on_alloc(const Record &, void * /*data*/) {}
  virtual void on_free(const Record &, void * /*data*/) {}
  virtual void on_kernel(const Record &, void * /*data*/) {}
  virtual void on_transfer(const Record &, void * /*data*/) {}
  // Any kind that has no hook of its own.
  virtual void on_other(const Record &, void * /*data*/) {}
  virtual void on_flush() {}
  virtual void on_detach() {}

  // Its config, for `offload_default_profiler` or another factory to give.
  offload_profiler_config_t config(uint32_t kinds = 0, uint32_t flags = 0) {
    auto config = sized<offload_profiler_config_t>();
    config.user = this;
    config.kinds = kinds;
    config.flags = flags;
    config.on_begin = [](void *self, const Record *record, void **data) noexcept {
      *data = of(self).on_begin(*record);
    };
    config.on_record = [](void *self, const Record *record, void *data) noexcept {
      of(self).dispatch(*record, data);
    };
    config.on_flush = [](void *self) noexcept { of(self).on_flush(); };
    config.on_detach = [](void *self) noexcept { of(self).on_detach(); };
    return config;
  }

private:
  static Profiler &of(void *self) { return *static_cast<Profiler *>(self); }

  void dispatch(const Record &record, void *data) {
    switch (record.kind) {
    case OFFLOAD_KIND_DEVICE_INIT:
      return on_device_init(record);
    case OFFLOAD_KIND_DEVICE_DEINIT:
      return on_device_deinit(record);
    case OFFLOAD_KIND_CLOCK:
      return on_clock(record);
    case OFFLOAD_KIND_LOAD:
      return on_load(record, data);
    case OFFLOAD_KIND_ALLOC:
      return on_alloc(record, data);
    case OFFLOAD_KIND_FREE:
      return on_free(record, data);
    case OFFLOAD_KIND_KERNEL:
      return on_kernel(record, data);
    case OFFLOAD_KIND_TRANSFER:
      return on_transfer(record, data);
    default:
      return on_other(record, data);
    }
  }
};

// Keeps a profiler attached. It is apart from the profiler so that it can go first: a base class
// would detach only after the hooks' own data had been destroyed.
class Attachment : public Owner<offload_profiler_t, profiler_detach> {
public:
  [[nodiscard]] offload_status_t attach(Profiler &profiler, uint32_t kinds = 0,
                                        uint32_t flags = 0) {
    const offload_profiler_config_t config = profiler.config(kinds, flags);
    return make(profiler_attach, &config);
  }
};

// Reports a plugin's own operation, from here to the end of the scope.
class ScopedTimer {
public:
  explicit ScopedTimer(const offload_record_t &record) : record_(record) {
    profiler_begin(&record_);
  }
  ScopedTimer(const ScopedTimer &) = delete;
  ScopedTimer &operator=(const ScopedTimer &) = delete;
  ~ScopedTimer() { profiler_end(&record_); }

  void fail(offload_status_t status) { record_.status = status; }
  // For results that are known only at the end.
  offload_record_t &record() { return record_; }

protected:
  static offload_record_t of_block(uint32_t kind, int32_t device, const void *block, size_t size,
                                   const void *host_pointer) {
    auto record = sized<offload_record_t>();
    record.kind = kind;
    record.device = device;
    record.address = block;
    record.size = size;
    record.source = host_pointer;
    return record;
  }

private:
  offload_record_t record_;
};

// A phase of this thread's work, from here to the end of the scope. Both arguments must outlast it.
class Range : public ScopedTimer {
public:
  explicit Range(const char *name, const offload_location_t *location = nullptr)
      : ScopedTimer(detail::named(OFFLOAD_KIND_RANGE, name, location)) {}
};

// Names this instant.
inline void mark(const char *name, const offload_location_t *location = nullptr) {
  const offload_record_t record = detail::named(OFFLOAD_KIND_MARK, name, location);
  profiler_report(&record);
}

// Says where this thread's calls come from, to the end of the scope: by default, from this line.
class Location {
public:
  explicit Location(const char *variable = nullptr, const char *file = __builtin_FILE(),
                    int line = __builtin_LINE(), const char *function = __builtin_FUNCTION())
      : own_{sizeof own_, file, function, variable, nullptr, static_cast<uint32_t>(line), 0, 0} {
    profiler_set_location(&own_, &outer_);
  }
  Location(const Location &) = delete;
  Location &operator=(const Location &) = delete;
  ~Location() { profiler_set_location(outer_, nullptr); }

  const offload_location_t *get() const { return &own_; }

private:
  offload_location_t own_;
  const offload_location_t *outer_ = nullptr;
};

// Times an allocation on a device from `profiler_device_add`.
class AllocTimer : public ScopedTimer {
public:
  AllocTimer(int32_t device, size_t size, const void *host_pointer = nullptr)
      : ScopedTimer(of_block(OFFLOAD_KIND_ALLOC, device, nullptr, size, host_pointer)) {}
  void set_block(const void *block) { record().address = block; }
};

// Times a deletion on such a device.
class FreeTimer : public ScopedTimer {
public:
  FreeTimer(int32_t device, const void *block, size_t size = 0, const void *host_pointer = nullptr)
      : ScopedTimer(of_block(OFFLOAD_KIND_FREE, device, block, size, host_pointer)) {}
};

} // namespace offloadpp

#endif
