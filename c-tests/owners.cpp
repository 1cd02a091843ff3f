// include/offload.hpp, built as LLVM is: without exceptions or RTTI.

#include "kernels.h"
#include "test.h"

#include <offload.hpp>

#include <set>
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
