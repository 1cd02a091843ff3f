// Blocks of memory, and the check that no two streams race for one.

#include "core.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace sim {
namespace {

char *bytes(std::uintptr_t address) { return reinterpret_cast<char *>(address); }

std::pair<const std::uintptr_t, Block> *block_at(std::uintptr_t address) {
  auto after = world().blocks.upper_bound(address);
  if (after == world().blocks.begin())
    return nullptr;
  auto &found = *std::prev(after);
  return address < found.first + found.second.size ? &found : nullptr;
}

bool is_over(const Access &access) { return host_has_seen(access.stream, access.position); }

// Notes an access by the operation that `stream` gets next.
void touch(Stream &stream, Block &block, std::uintptr_t begin, std::size_t size, bool writes) {
  const Access next{stream.handle, stream.added + 1, begin, begin + size, writes};
  const auto is_outdated = [&](const Access &old) {
    return is_over(old) || (old.stream == next.stream && old.begin == next.begin &&
                            old.end == next.end && old.writes == writes);
  };
  auto &all = block.accesses;
  all.erase(std::remove_if(all.begin(), all.end(), is_outdated), all.end());
  for (const Access &old : all) {
    const bool conflicts = (writes || old.writes) && old.begin < next.end && next.begin < old.end;
    if (conflicts && old.stream != next.stream && stream.knows[old.stream] < old.position)
      insist(false, "memory is used while another stream's queued work touches it");
  }
  all.push_back(next);
}

void touch_end(Stream &stream, std::uintptr_t address, int owner, std::size_t size, bool writes) {
  auto *const found = block_at(address);
  if (!found && owner == Host)
    return;
  if (!found || address + size > found->first + found->second.size)
    violation("the bytes are not within one block");
  const Memory kind = found->second.kind;
  const bool is_on_device = kind == Memory::Device || kind == Memory::Global;
  if (is_on_device && found->second.device != owner)
    insist(false, "the bytes are not where the call says");
  touch(stream, found->second, address, size, writes);
}

} // namespace

std::uintptr_t allocate(Memory kind, std::size_t size) {
  constexpr std::size_t Alignment = 256;
  const int owner = live_device();
  require(size != 0, InvalidValue);
  refuse_during_capture();
  const std::size_t charged = kind == Memory::Pinned ? 0 : size;
  require(size <= memory_size() && charged <= memory_size() - device(owner).memory_in_use,
          OutOfMemory);
  void *block = nullptr;
  require(posix_memalign(&block, Alignment, size) == 0, OutOfMemory);
  // Device code must not get by on fresh memory being zero. The ports of LLVM's own runtime do.
  if (std::getenv("SIM_DEVICE_CODE") && setting("SIM_LENIENT", 0) == 0)
    std::memset(block, 0x5b, std::min<std::size_t>(size, 1 << 20));
  device(owner).memory_in_use += charged;
  world().blocks[number(block)] = {owner, kind, size, {}};
  return number(block);
}

void release(std::uintptr_t address, bool is_pinned) {
  // A real free waits for running kernels, which hangs if one of them waits for the caller.
  const Device &own = device(find(world().blocks, address, "block").device);
  world().changed.wait(world().mutex, [&] { return own.executing_kernels == 0; });
  const Block &block = find(world().blocks, address, "block");
  check_owner(block.device, "block");
  refuse_during_capture();
  if (block.kind == Memory::Global || block.kind == Memory::Registered ||
      (block.kind == Memory::Pinned) != is_pinned)
    violation("the block is of another kind");
  // A real driver may wait here, and so hide the bug.
  if (!std::all_of(block.accesses.begin(), block.accesses.end(), is_over)) {
    insist(false, "memory is freed while queued work touches it");
    device_finish(block.device);
  }
  forget(address);
}

void forget(std::uintptr_t address) {
  const Block &block = world().blocks.at(address);
  if (!block.is_borrowed) {
    device(block.device).memory_in_use -= block.kind == Memory::Pinned ? 0 : block.size;
    std::free(bytes(address));
  }
  world().blocks.erase(address);
}

void copy(Handle handle, std::uintptr_t to, int to_device, std::uintptr_t from, int from_device,
          std::size_t size) {
  const auto stream = live_stream(handle);
  if (IsHip && ((to_device == Host && !block_at(to)) || (from_device == Host && !block_at(from))))
    stall(*stream);
  touch_end(*stream, from, from_device, size, false);
  touch_end(*stream, to, to_device, size, true);
  const char *way = from_device == Host ? "to-device" : "on-device";
  way = to_device == Host ? "to-host" : way;
  enqueue(stream, {[=](int) {
            std::memmove(bytes(to), bytes(from), size);
            if (std::getenv("SIM_LOG")) {
              const auto hash = std::hash<std::string_view>()({bytes(to), size});
              log(std::string("copy ") + way + " size=" + std::to_string(size) +
                  " hash=" + std::to_string(hash));
            }
          }});
}

void copy_rows(Handle stream, Rows to, Rows from, std::size_t width, std::size_t height,
               std::size_t depth) {
  require(width <= to.row_pitch && width <= from.row_pitch, InvalidValue);
  const auto at = [](Rows end, std::size_t row, std::size_t slice) {
    return end.address + row * end.row_pitch + slice * end.slice_pitch;
  };
  for (std::size_t slice = 0; slice < depth; slice++)
    for (std::size_t row = 0; row < height; row++)
      copy(stream, at(to, row, slice), to.device, at(from, row, slice), from.device, width);
}

void pin(std::uintptr_t address, std::size_t size) {
  const int owner = live_device();
  refuse_during_capture();
  const auto next = world().blocks.lower_bound(address);
  require(!block_at(address) && (next == world().blocks.end() || next->first >= address + size),
          AlreadyRegistered);
  world().blocks[address] = {owner, Memory::Registered, size, {}};
}

void unpin(std::uintptr_t address) {
  const auto found = world().blocks.find(address);
  require(found != world().blocks.end() && found->second.kind == Memory::Registered, NotRegistered);
  const auto &accesses = found->second.accesses;
  insist(std::all_of(accesses.begin(), accesses.end(), is_over),
         "memory is unpinned while queued work touches it");
  world().blocks.erase(found);
}

const std::pair<const std::uintptr_t, Block> &find_block(std::uintptr_t address) {
  const auto *const found = block_at(address);
  require(found, InvalidValue);
  return *found;
}

void pointer_attribute(void *value, int which, std::uintptr_t address, int host_type) {
  enum : std::uint8_t { Type = 2, IsManaged = 8, Ordinal = 9, Start = 11, Size = 12 };
  const auto &[start, block] = find_block(address);
  const bool is_on_host = block.kind == Memory::Pinned || block.kind == Memory::Registered;
  const auto write = [&](auto answer) { std::memcpy(value, &answer, sizeof answer); };
  switch (which) {
  case Type:
    return write(is_on_host ? host_type : host_type + 1);
  case IsManaged:
    return write(block.kind == Memory::Managed);
  case Ordinal:
    return write(block.device);
  case Start:
    return write(start);
  case Size:
    return IsHip ? write(static_cast<std::uint32_t>(block.size)) : write(block.size);
  default:
    throw Failure{InvalidValue};
  }
}

void fill(Handle handle, std::uintptr_t to, std::uint32_t value, std::size_t width,
          std::size_t count) {
  const auto stream = live_stream(handle);
  require(to % width == 0, InvalidValue);
  touch_end(*stream, to, stream->device, width * count, true);
  enqueue(stream, {[=](int) {
            for (std::size_t i = 0; i < count; i++)
              std::memcpy(bytes(to + i * width), &value, width);
          }});
}

bool touch_block(Stream &stream, std::uintptr_t address, bool may_be_shared) {
  auto *const found = block_at(address);
  if (found && may_be_shared)
    touch(stream, found->second, address, 1, true);
  else if (found)
    touch(stream, found->second, found->first, found->second.size, true);
  return found != nullptr;
}

bool is_in_block(std::uintptr_t address, std::size_t size) {
  const auto *const found = block_at(address);
  return found && size <= found->first + found->second.size - address;
}

void enable_peer(int peer) {
  require(device(live_device()).peers.insert(peer).second, PeerAlreadyEnabled);
}

} // namespace sim
