#include "ptxas.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace offload_plugin {
namespace {

bool succeeds(const char *const *command) {
  pid_t child = 0;
  if (posix_spawnp(&child, command[0], nullptr, nullptr, const_cast<char **>(command), environ))
    return false;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR)
    continue;
  return status == 0;
}

} // namespace

std::optional<std::string> assemble(std::string_view ptx, const char *arch) {
  std::error_code ignored;
  std::string folder = std::filesystem::temp_directory_path(ignored) / "offload-XXXXXX";
  if (!mkdtemp(folder.data()))
    return std::nullopt;
  const std::string input = folder + "/image.ptx", output = folder + "/image.cubin";
  std::ofstream(input) << ptx;

  std::optional<std::string> cubin;
  const char *command[] = {"ptxas", "-O2", "-arch", arch, "-o", output.c_str(), input.c_str(), {}};
  if (succeeds(command))
    if (std::ifstream file(output, std::ios::binary); file)
      cubin.emplace(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  std::filesystem::remove_all(folder, ignored);
  return cubin;
}

} // namespace offload_plugin
