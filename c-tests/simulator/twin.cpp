// An OpenMP kernel's twin is the same region compiled for the host; see SIM_HOST_IMAGES.
// It stands in for the kernel, so that a program's results show whether its data got there in time.

#include "core.hpp"

#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <thread>
#include <unistd.h>
#include <utility>

namespace sim {
namespace {

void *twin_symbol(const std::string &name) {
  static void *const image = [] {
    const char *const folder = std::getenv("SIM_HOST_IMAGES");
    const std::string program = program_invocation_short_name;
    const std::string file = "/" + program.substr(0, program.rfind('-')) + ".so";
    if (!folder || access((folder + file).c_str(), F_OK) != 0)
      return static_cast<void *>(nullptr);
    void *const opened = dlopen((folder + file).c_str(), RTLD_NOW);
    if (!opened)
      violation(std::string("the host's image does not load: ") + dlerror());
    return opened;
  }();
  return image ? dlsym(image, name.c_str()) : nullptr;
}

// Shows each variable that both images have: its name, both places, and its size.
template <class Visit> void for_each_variable(const Module &module, Visit visit) {
  for (const auto &[name, address] : module.globals)
    if (void *const twin = twin_symbol(name))
      visit(name, reinterpret_cast<char *>(address), static_cast<char *>(twin),
            module.image.globals.at(name).size());
}

// A constant may be in memory that cannot be written.
void assign(char *to, const char *from, std::size_t size) {
  if (std::memcmp(to, from, size) != 0)
    std::memcpy(to, from, size);
}

// Twins share their image's variables, so they take turns. One lasting thread runs them all, since
// libomp tidies up after each thread that has used it.
void on_the_twins_thread(const std::function<void()> &work) {
  struct Mailbox {
    std::mutex turn, mutex;
    std::condition_variable changed;
    const std::function<void()> *work = nullptr;
  };
  static Mailbox &box = []() -> Mailbox & {
    auto *const made = new Mailbox;
    std::thread([made] {
      for (std::unique_lock lock(made->mutex);; made->changed.notify_all()) {
        made->changed.wait(lock, [made] { return made->work != nullptr; });
        (*made->work)();
        made->work = nullptr;
      }
    }).detach();
    return *made;
  }();
  const std::scoped_lock turn(box.turn);
  std::unique_lock lock(box.mutex);
  box.work = &work;
  box.changed.notify_all();
  box.changed.wait(lock, [] { return box.work == nullptr; });
}

// What the host image's own constructors left in each variable.
std::map<std::string, std::string> &constructed() {
  static auto *const values = new std::map<std::string, std::string>;
  return *values;
}

template <std::size_t... Index>
void call_with(void *function, const std::uintptr_t *words, std::index_sequence<Index...>) {
  reinterpret_cast<void (*)(decltype(Index)...)>(function)(words[Index]...);
}

} // namespace

void twin_load(const Module &module) {
  if (!std::getenv("SIM_HOST_IMAGES"))
    return;
  // As in `stand_in_symbol`, the driver's lock is let go around the loader's.
  world().mutex.unlock();
  on_the_twins_thread([&] {
    for_each_variable(module, [](const std::string &name, char *own, char *twin, std::size_t size) {
      constructed().try_emplace(name, twin, size);
      // It holds the address of an indirect function.
      if (name.rfind("__omp_offloading_", 0) == 0)
        assign(own, twin, size);
    });
  });
  world().mutex.lock();
}

void twin_construct(const Module &module) {
  if (!std::getenv("SIM_HOST_IMAGES"))
    return;
  on_the_twins_thread([&] {
    for_each_variable(module, [](const std::string &name, char *own, char *, std::size_t size) {
      assign(own, constructed().at(name).data(), size);
    });
  });
}

void twin_run(const Module &module, const std::string &kernel, const sim_launch_t &launch,
              std::size_t argument_count) {
  constexpr std::size_t MostArguments = 32;
  void *const function = twin_symbol(kernel);
  if (!function)
    return;
  std::array<std::uintptr_t, MostArguments> words{};
  for (std::size_t at = 0; at < argument_count; at++)
    std::memcpy(&words.at(at), launch.arguments[at], sizeof words[at]);
  on_the_twins_thread([&] {
    std::map<std::string, std::string> before;
    for_each_variable(module, [&](const std::string &name, char *own, char *twin, size_t size) {
      assign(twin, own, size);
      before.try_emplace(name, twin, size);
    });
    call_with(function, words.data(), std::make_index_sequence<MostArguments>());
    // The kernel may also have written the device's own variable, through a mapped pointer.
    for_each_variable(module, [&](const std::string &name, char *own, char *twin, size_t size) {
      if (std::memcmp(twin, before[name].data(), size) != 0)
        assign(own, twin, size);
    });
  });
}

} // namespace sim
