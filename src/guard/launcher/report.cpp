#include "guard/launcher/report.hpp"

#include <sys/wait.h>

#include "guard/view/kernel.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

std::string_view name_of_kind(Change::Kind kind) {
  constexpr std::array<std::string_view, 3> kNames{"created", "modified", "deleted"};
  return kNames[static_cast<std::size_t>(kind)];
}

}  // namespace

long write_report(const std::string& root, const Report& report) {
  std::string text;
  const auto add = [&](std::string_view key, std::string_view value) {
    text.append(key).append(1, '\0').append(value).append(1, '\0');
  };
  if (const std::optional<int> status = report.wait_status) {
    add(WIFEXITED(*status) ? "exit_code" : "signal",
        std::to_string(WIFEXITED(*status) ? WEXITSTATUS(*status) : WTERMSIG(*status)));
  }
  if (report.failure) {
    add("failure", *report.failure);
  }
  if (report.disk_full) {
    add("disk_full", "");
  }
  for (const Change& change : report.changes) {
    add(name_of_kind(change.kind),
        (change.size_bytes ? std::to_string(*change.size_bytes) : "") + ' ' + change.path);
  }
  add("end", "");
  const Descriptor file = open_file(join(root, "report"), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  return file ? write_all(file.get(), text) : file.get();
}

}  // namespace memfit::guard
