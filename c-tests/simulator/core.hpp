// The driver behind every front. All of it runs under one lock, which `call` takes.

#pragma once

#include "executor/executor.hpp"
#include "image.hpp"
#include "simulator.h"

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace sim {

// The codes that CUDA and HIP share.
enum Code : std::uint16_t {
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  Deinitialized = 4,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  InvalidSource = 218,
  InvalidHandle = 400,
  NotFound = 500,
  NotReady = 600,
  PeerAlreadyEnabled = 704,
  AlreadyRegistered = 712,
  NotRegistered = 713,
  LaunchFailed = 719,
  NotSupported = 801,
  CaptureUnsupported = 900,
};

// Thrown to make the call return a code.
struct Failure {
  int code;
};
void require(bool holds, int code);
// Ends the test: a rule was broken that a real driver would not let pass.
[[noreturn]] void violation(const std::string &rule);
// The same for a rule that real drivers leave unchecked, unless the simulator is lenient.
void insist(bool holds, const std::string &rule);
long setting(const char *name, long otherwise);
void log(const std::string &line);

using Handle = std::uintptr_t;
// For each stream, how many of its operations are known to come before.
using Knowledge = std::map<Handle, std::uint64_t>;

struct Operation {
  // Gets the device's fault, if any. Runs with no lock held.
  std::function<void(int fault)> run;
  bool runs_after_fault = false;
  // Its place in its hardware queue.
  std::uint64_t turn = 0;
};

// Streams that share one take turns, in the order that their work was queued.
struct HardwareQueue {
  std::uint64_t added = 0, done = 0;
};

struct Stream {
  Handle handle = 0;
  int device = 0;
  std::shared_ptr<HardwareQueue> hardware;
  std::deque<Operation> queue;
  std::uint64_t added = 0, done = 0;
  bool has_worker = false;
  Knowledge knows;
};

struct Record {
  std::shared_ptr<Stream> stream;
  std::uint64_t position = 0;
  Knowledge knows;
  double device_ns = 0;
};

struct Event {
  int device = 0;
  bool is_timed = false;
  std::shared_ptr<Record> record;
};

enum class Memory : std::uint8_t { Device, Pinned, Managed, Global, Registered };

struct Access {
  Handle stream;
  std::uint64_t position;
  std::uintptr_t begin, end;
  bool writes;
};

struct Block {
  int device = 0;
  Memory kind = Memory::Device;
  std::size_t size = 0;
  std::vector<Access> accesses;
  // The bytes belong to a library of device code.
  bool is_borrowed = false;
};

// A module's own copy of its image's code, compiled for this processor.
struct DeviceCode {
  void *library = nullptr;
  const Program *program = nullptr;
  decltype(sim_execute) *execute = nullptr;
};

struct Module {
  int device = 0;
  Image image;
  std::map<std::string, std::uintptr_t> globals;
  std::map<std::string, Handle> kernels;
  Knowledge launches;
  DeviceCode code;
};

struct Kernel {
  Handle module = 0;
  std::string name;
  std::optional<std::vector<std::size_t>> parameters;
  void (*stand_in)(const sim_launch_t *) = nullptr;
  std::size_t max_dynamic_shared = 0;
};

struct Device {
  int fault = 0;
  int retains = 0;
  bool is_held = false;
  int executing_kernels = 0;
  std::size_t memory_in_use = 0;
  std::set<int> peers;
  std::size_t stack_limit = 1024, heap_limit = 8 << 20;
  Handle default_stream = 0;
  std::vector<std::shared_ptr<HardwareQueue>> hardware;
};

struct World {
  std::mutex mutex;
  std::condition_variable_any changed;
  std::vector<Device> devices;
  std::map<Handle, std::shared_ptr<Stream>> streams;
  std::map<Handle, Event> events;
  std::map<Handle, Module> modules;
  std::map<Handle, Kernel> kernels;
  std::map<std::uintptr_t, Block> blocks;
  Knowledge host_knows;
  Handle last_handle = 0x51000000;
  std::uint64_t timed_events = 0;
  bool is_capturing = false;
};
World &world();

// core.cpp
int call(const char *function, const std::function<void()> &body);
void initialize();
Device &device(int ordinal);
std::size_t memory_size();
// Which of the machine's GPUs the device is. Its UUID is made from that.
int serial_number(int ordinal);
bool reaches_pageable_memory(int ordinal);
std::string leaks(int device);
Handle new_handle();
extern thread_local bool in_host_function;

// Each front defines these two. The second gives the calling thread's device, or -1.
extern const bool IsHip;
int current_device();
// The current device, which must be alive. If it has had a fault, that is the call's result.
int live_device();
void check_owner(int owner, const char *what);
// The current device's stack or heap limit, by the number that both vendors give it.
std::size_t &limit(int which);
// Whether this thread's calls are let pass while another captures a graph.
extern thread_local int capture_mode;
void refuse_during_capture();

template <class Map> auto &find(Map &objects, Handle handle, const char *what) {
  auto found = objects.find(handle);
  if (found == objects.end())
    violation(std::string("a dead or foreign ") + what);
  return found->second;
}

// streams.cpp
Handle stream_create(bool is_non_blocking);
void stream_destroy(Handle handle);
std::shared_ptr<Stream> live_stream(Handle handle);
void enqueue(const std::shared_ptr<Stream> &stream, Operation operation);
void stream_finish(Handle handle, bool waits);
// Waits for the work so far, as a driver does within a call. The host learns nothing by that.
void stall(const Stream &stream);
void stream_wait(Handle handle, Handle event);
void stream_call(Handle handle, Operation operation);
void device_finish(int ordinal);
Handle event_create(bool is_timed);
void event_destroy(Handle handle);
bool event_is_pending(Handle handle);
void event_record(Handle handle, Handle stream);
void event_finish(Handle handle, bool waits);
float event_elapsed_ms(Handle start, Handle end);
bool host_has_seen(Handle stream, std::uint64_t position);

// memory.cpp
std::uintptr_t allocate(Memory kind, std::size_t size);
void release(std::uintptr_t address, bool is_pinned);
void forget(std::uintptr_t address);
// An end of a copy: the device that it must be on, or `Host`.
constexpr int Host = -1;
void copy(Handle stream, std::uintptr_t to, int to_device, std::uintptr_t from, int from_device,
          std::size_t size);
struct Rows {
  std::uintptr_t address;
  int device;
  std::size_t row_pitch, slice_pitch;
};
void copy_rows(Handle stream, Rows to, Rows from, std::size_t width, std::size_t height,
               std::size_t depth);
void pin(std::uintptr_t address, std::size_t size);
void unpin(std::uintptr_t address);
// The block that holds the address, by its start. If there is none, the call fails.
const std::pair<const std::uintptr_t, Block> &find_block(std::uintptr_t address);
// Writes as many bytes to `value` as the vendors' drivers do.
void pointer_attribute(void *value, int which, std::uintptr_t address, int host_type);
void fill(Handle stream, std::uintptr_t to, std::uint32_t value, std::size_t width,
          std::size_t count);
// Notes a kernel's use of whatever block `address` points into. False if there is none.
// If the block `may_be_shared` among unrelated data, only the byte at `address` counts as written.
bool touch_block(Stream &stream, std::uintptr_t address, bool may_be_shared);
bool is_in_block(std::uintptr_t address, std::size_t size);
void enable_peer(int peer);

// modules.cpp
constexpr unsigned MaxThreads = 1024;
Handle module_load(Image image);
void module_unload(Handle handle);
Handle module_kernel(Handle handle, const char *name);
std::pair<std::uintptr_t, std::size_t> module_global(Handle handle, const char *name);
Kernel &live_kernel(Handle handle);
unsigned max_threads(const Kernel &kernel);
// The arguments come as an array of pointers, or else packed in one buffer.
void launch(Handle kernel, Handle stream, sim_launch_t geometry, const void *packed);

// openmp.cpp
bool is_openmp(const Module &module);
void openmp_load(Module &module);
// When a kernel is queued, and when its turn comes.
void openmp_launch(const Module &module, const std::string &kernel);
void openmp_start(const Module &module, const std::string &kernel, sim_launch_t &launch);

// device_code.cpp. The first two let go of the lock meanwhile, and the last is called without it.
DeviceCode code_load(const Image &image);
void code_unload(DeviceCode code);
// Where the code has a variable of the image, or 0.
std::uintptr_t code_variable(const DeviceCode &code, std::string name);
void code_run(const Module &module, const std::string &kernel, sim_launch_t launch,
              std::size_t argument_count);

// Handles and addresses are pointers in the vendors' headers.
template <class T> Handle number(T *pointer) { return reinterpret_cast<Handle>(pointer); }
template <class T> void give(T **out, Handle handle) { *out = reinterpret_cast<T *>(handle); }

} // namespace sim
