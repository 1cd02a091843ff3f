// include/offload.hpp, built as LLVM is: without exceptions or RTTI.

#include "kernels.h"
#include "test.h"

#include <offload.hpp>

#include <set>
#include <string>
#include <vector>

using namespace offloadpp;

namespace {

struct Tickets {
  using Resource = short;
  short next = -1;
  std::multiset<short> destroyed;

  int create(short &ticket) {
    ticket = next++;
    return 0;
  }
  int destroy(short ticket) {
    destroyed.insert(ticket);
    return 0;
  }
};

struct Log : Profiler {
  std::vector<Record> blocks;
  int kernels = 0;
  bool is_detached = false;

  void *on_begin(const Record &) override { return this; }
  void on_alloc(const Record &record, void *) override { blocks.push_back(record); }
  void on_free(const Record &record, void *) override { blocks.push_back(record); }
  void on_kernel(const Record &, void *data) override { kernels += data == this ? 1 : 0; }
  void on_detach() override { is_detached = true; }
};

template <class... Owners>
constexpr bool are_move_only =
    ((std::is_nothrow_move_constructible_v<Owners> && !std::is_copy_constructible_v<Owners>) &&
     ...);
static_assert(are_move_only<Runtime, Binary, Module, Block, Stream, Attachment, Pool<Tickets>>);

} // namespace

TEST(a_typed_pool_lends_and_may_go_before_its_leases) {
  Tickets tickets;
  Lease<short> first, second, third;
  {
    Pool<Tickets> pool;
    OK(pool.create(tickets, 0, 2));
    OK(pool.acquire(first));
    OK(pool.acquire(second));
    CHECK(first.get() == -1 && second && second.get() == 0);
    FAILS(TIMEOUT, pool.acquire_wait(third, 0));
    CHECK(!third);
    first = std::move(second);
    OK(pool.acquire(third));
    CHECK(first.get() == 0 && third.get() == -1);
  }
  CHECK(tickets.destroyed == std::multiset<short>({-1, 0}));
  FAILS(INVALID_HANDLE, first.reset());
  OK(first.reset());
}

TEST(a_typed_pool_lends_without_leases_and_passes_on_its_allocators_words) {
  struct Ten : Tickets {
    int create(short &ticket) { return next < 9 ? Tickets::create(ticket) : 1; }
    const char *describe(int) { return "sold out"; }
  } tickets;
  Pool<Ten> pool;
  short first = 99, rest[9], more[2] = {99, 99};
  OK(pool.create(tickets));
  OK(pool.acquire(first));
  OK(pool.acquire_many(9, rest));
  CHECK(first == -1 &&
        std::set<short>(rest, rest + 9) == std::set<short>({0, 1, 2, 3, 4, 5, 6, 7, 8}));
  OK(pool.give_back(first));
  FAILS(NOT_HELD, pool.give_back(first));
  FAILS(CALLBACK, pool.acquire_many(2, more));
  SAYS("sold out");
  EQUAL(more[0], 99);
  OK(pool.acquire_many(1, more));
  EQUAL(more[0], -1);
}

TEST(owners_run_a_kernel_and_end_what_they_own) {
  Log log;
  Profiler idle;
  offload_device_t device = nullptr;
  {
    Attachment logging, idling;
    Runtime runtime;
    Binary binary;
    Module module;
    Stream stream;
    Block block;
    size_t image = 0;
    offload_pool_t streams = nullptr;
    offload_kernel_t kernel = nullptr;
    OK(logging.attach(log));
    OK(idling.attach(idle));
    OK(runtime.start());
    OK(binary.parse(kernels, kernels_size));
    FAILS(INVALID_ARGUMENT, binary.parse(nullptr, 1));
    OK(offload_device_select(binary.get(), &device, &image));
    OK(module.load(device, kernels, kernels_size));
    OK(offload_module_kernel(module.get(), "count", &kernel));
    OK(offload_device_pools(device, &streams, nullptr));
    OK(stream.acquire(streams));
    OK(block.alloc(device, 100));
    CHECK(log.blocks.size() == 1 && log.blocks[0].address == block.get());
    const auto launch = sized<offload_launch_t>();
    OK(offload_kernel_launch(stream.get(), kernel, &launch));
  }
  CHECK(log.kernels == 1 && log.blocks.size() == 2 && log.is_detached);
  FAILS(INVALID_HANDLE, offload_device_synchronize(device));
}

TEST(timers_report_a_plugins_allocation_and_deletion) {
  Log log;
  Attachment attachment;
  OK(attachment.attach(log));
  const int host = 0, block = 0;
  {
    AllocTimer timer(3, 64, &host);
    timer.set_block(&block);
    CHECK(log.blocks.empty());
  }
  FreeTimer(3, &block).fail(OFFLOAD_ERROR_DRIVER);
  EQUAL(log.blocks.size(), 2);
  const offload_record_t &alloc = log.blocks[0], &deletion = log.blocks[1];
  CHECK(alloc.kind == OFFLOAD_KIND_ALLOC && alloc.device == 3 && alloc.size == 64);
  CHECK(alloc.address == &block && alloc.source == &host && alloc.start_ns != 0);
  CHECK(deletion.kind == OFFLOAD_KIND_FREE && deletion.status == OFFLOAD_ERROR_DRIVER);
}

namespace {

struct Places : Profiler {
  void on_alloc(const Record &record, void *) override {
    const offload_location_t *at = record.location;
    heard.push_back(at ? std::string(at->variable) + ":" + std::to_string(at->line) : "nowhere");
    ranges.push_back(record.range);
  }
  void on_other(const Record &record, void *) override { heard.emplace_back(record.name); }

  std::vector<std::string> heard;
  std::vector<uint64_t> ranges;
};

} // namespace

TEST(scopes_name_ranges_and_places) {
  Places places;
  Attachment attachment;
  Runtime runtime;
  Block blocks[3];
  offload_device_t device = nullptr;
  size_t count = 0;
  OK(runtime.start("host"));
  OK(offload_device_list(&device, 1, &count));
  OK(attachment.attach(places, OFFLOAD_KIND_ALLOC | OFFLOAD_KIND_RANGE | OFFLOAD_KIND_MARK));
  const int line = __LINE__ + 2;
  {
    const Location outer("u");
    Range range("step");
    {
      const Location inner("v");
      OK(blocks[0].alloc(device, 8));
    }
    OK(blocks[1].alloc(device, 8));
    EQUAL(places.ranges[1], range.record().correlation);
    mark("half");
  }
  OK(blocks[2].alloc(device, 8));
  const std::vector<std::string> expected{"v:" + std::to_string(line + 3),
                                          "u:" + std::to_string(line), "half", "step", "nowhere"};
  CHECK(places.heard == expected && places.ranges[2] == 0);
}

TEST(owners_give_back_what_is_adopted_or_pinned) {
  Runtime runtime;
  offload_device_t device = nullptr;
  offload_pool_t streams = nullptr;
  size_t count = 0;
  char bytes[8] = {};
  void *native = nullptr;
  auto info = sized<offload_memory_info_t>();
  auto stats = sized<offload_pool_stats_t>();
  OK(runtime.start());
  OK(offload_device_list(&device, 1, &count));
  OK(offload_device_pools(device, &streams, nullptr));
  {
    Stream own, adopted;
    Event event;
    Pinned pinned;
    OK(own.acquire(streams));
    OK(offload_stream_native(own.get(), &native));
    OK(adopted.adopt(device, native));
    FAILS(INVALID_ARGUMENT, event.adopt(device, nullptr));
    OK(pinned.pin(device, bytes, sizeof bytes));
    OK(offload_memory_find(bytes, &info));
  }
  FAILS(NOT_FOUND, offload_memory_find(bytes, &info));
  OK(pool_stats(streams, &stats));
  EQUAL(stats.in_use, 0);
}
