// Every call's way in: counting, injected failures, and the life of the process.

#include "core.hpp"

#include <cstdio>
#include <cstdlib>
#include <random>
#include <unistd.h>

namespace sim {

thread_local bool in_host_function;
thread_local int capture_mode;

namespace {

struct Calls {
  std::map<std::string, std::uint64_t, std::less<>> by_function;
  std::map<std::string, int, std::less<>> next_failures;
  std::uint64_t total = 0;
  pid_t initialized_in = 0;
  bool is_exiting = false;
};

// Never destroyed, since workers may outlive `main`.
Calls &calls() {
  static auto *const calls = new Calls;
  return *calls;
}

thread_local const char *current_function = "";

bool fails_at_random() {
  static const long one_in = setting("SIM_FAIL_ONE_IN", 0);
  static std::minstd_rand random(1);
  // A client may try again, so two failures never come close together.
  constexpr int Respite = 32;
  thread_local int calls_since_failure = 0;
  if (one_in == 0 || ++calls_since_failure < Respite || random() % one_in != 0)
    return false;
  calls_since_failure = 0;
  return true;
}

void inject_failure(const char *function) {
  static const auto failing_call = static_cast<std::uint64_t>(setting("SIM_FAIL_CALL", 0));
  static const auto code = static_cast<int>(setting("SIM_FAIL_CODE", 999));
  if (auto planned = calls().next_failures.extract(function))
    throw Failure{planned.mapped()};
  static const char *const failing_function = std::getenv("SIM_FAIL_FUNCTION");
  require(!failing_function || std::string_view(function) != failing_function, code);
  require(calls().total != failing_call && !fails_at_random(), code);
}

void shut_down() {
  const std::scoped_lock lock(world().mutex);
  calls().is_exiting = true;
  current_function = "exit";
  if (setting("SIM_EXPECT_CLEAN", 0) == 0 || calls().initialized_in != getpid())
    return;
  for (int ordinal = 0; ordinal < static_cast<int>(world().devices.size()); ordinal++) {
    insist(leaks(ordinal).empty(), "leaked:" + leaks(ordinal));
    insist(device(ordinal).retains == 0, "leaked: a primary context");
  }
}

} // namespace

World &world() {
  static auto *const world = new World;
  return *world;
}

void require(bool holds, int code) {
  if (!holds)
    throw Failure{code};
}

void violation(const std::string &rule) {
  std::fprintf(stderr, "simulator: %s: %s\n", current_function, rule.c_str());
  _exit(70);
}

void insist(bool holds, const std::string &rule) {
  static const bool is_lenient = setting("SIM_LENIENT", 0) != 0;
  if (!holds && !is_lenient)
    violation(rule);
}

long setting(const char *name, long otherwise) {
  const char *text = std::getenv(name);
  return text ? std::strtol(text, nullptr, 0) : otherwise;
}

void log(const std::string &line) {
  static const char *const path = std::getenv("SIM_LOG");
  static std::FILE *const file = path ? std::fopen(path, "w") : nullptr;
  if (file) {
    std::fprintf(file, "%s\n", line.c_str());
    std::fflush(file);
  }
}

int call(const char *function, const std::function<void()> &body) {
  current_function = function;
  if (in_host_function)
    violation("a host function called the driver");
  // Before the lock, which a thread of the parent may have held.
  if (calls().initialized_in != 0 && calls().initialized_in != getpid()) {
    insist(false, "a forked child called the driver");
    return NotInitialized;
  }
  const std::scoped_lock lock(world().mutex);
  calls().total++;
  calls().by_function[function]++;
  try {
    if (calls().is_exiting && IsHip)
      violation("HIP has torn itself down, and would crash");
    require(!calls().is_exiting, Deinitialized);
    inject_failure(function);
    body();
    return 0;
  } catch (const Failure &failure) {
    return failure.code;
  }
}

void initialize() {
  const auto code = static_cast<int>(setting("SIM_INIT_CODE", 0));
  require(code == 0, code);
  if (calls().initialized_in == 0) {
    calls().initialized_in = getpid();
    world().devices.resize(setting("SIM_DEVICES", 2));
    // A lenient driver stays up, since libomptarget unloads its images very late.
    if (setting("SIM_LENIENT", 0) == 0)
      std::atexit(shut_down);
  }
  require(!world().devices.empty(), NoDevice);
}

Device &device(int ordinal) {
  require(calls().initialized_in != 0, NotInitialized);
  require(ordinal >= 0 && ordinal < static_cast<int>(world().devices.size()), InvalidDevice);
  return world().devices[ordinal];
}

std::size_t memory_size() { return setting("SIM_MEMORY", 1L << 30); }

int serial_number(int ordinal) { return ordinal + static_cast<int>(setting("SIM_FIRST_GPU", 0)); }

bool reaches_pageable_memory(int ordinal) {
  return (setting("SIM_PAGEABLE", 0) >> ordinal & 1) != 0;
}

int live_device() {
  const int ordinal = current_device();
  if (ordinal < 0)
    violation("no live context is current");
  require(device(ordinal).fault == 0, device(ordinal).fault);
  return ordinal;
}

void check_owner(int owner, const char *what) {
  if (owner != current_device())
    insist(false, std::string("the ") + what + "'s device is not the current one");
  require(device(owner).fault == 0, device(owner).fault);
}

std::size_t &limit(int which) {
  require(which == 0 || which == 2, InvalidValue);
  Device &own = device(live_device());
  return which == 0 ? own.stack_limit : own.heap_limit;
}

void refuse_during_capture() {
  constexpr int Relaxed = 2;
  require(!world().is_capturing || capture_mode == Relaxed, CaptureUnsupported);
}

std::string leaks(int ordinal) {
  // A fault takes everything with it.
  if (device(ordinal).fault != 0)
    return "";
  std::string found;
  const auto note = [&](int owner, const char *what) { found += owner == ordinal ? what : ""; };
  for (const auto &[handle, stream] : world().streams)
    note(stream->device, handle == device(ordinal).default_stream ? "" : " stream");
  for (const auto &[handle, event] : world().events)
    note(event.device, " event");
  for (const auto &[handle, module] : world().modules)
    note(module.device, " module");
  for (const auto &[address, block] : world().blocks)
    note(block.device, " block");
  return found;
}

Handle new_handle() { return world().last_handle += 16; }

} // namespace sim

using namespace sim;

uint64_t sim_calls(const char *function) {
  const std::scoped_lock lock(world().mutex);
  return function ? calls().by_function[function] : calls().total;
}

void sim_fail_next(const char *function, int code) {
  const std::scoped_lock lock(world().mutex);
  calls().next_failures[function] = code;
}

void sim_fault(int ordinal, int code) {
  const std::scoped_lock lock(world().mutex);
  device(ordinal).fault = code;
  for (Device &other : world().devices)
    other.fault = IsHip ? code : other.fault;
  world().changed.notify_all();
}

void sim_hold(int ordinal, int is_held) {
  const std::scoped_lock lock(world().mutex);
  device(ordinal).is_held = is_held != 0;
  world().changed.notify_all();
}

uint64_t sim_timed_events(void) {
  const std::scoped_lock lock(world().mutex);
  return world().timed_events;
}

size_t sim_memory_in_use(int ordinal) {
  const std::scoped_lock lock(world().mutex);
  return device(ordinal).memory_in_use;
}
