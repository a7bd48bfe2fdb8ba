#include <memory>

#include "bindings/bindings.hpp"
#include "ranks/sentry.hpp"

namespace memfit::bindings {
namespace {

struct Lookout {
  explicit Lookout(const std::filesystem::path& folder) : board(&Board::open(folder), Board::close) {}

  std::unique_ptr<Board, decltype(&Board::close)> board;
  Sentry sentry{*board};
  std::optional<std::string> hang;
};

bool is_hopeless(Lookout& lookout, int launcher) {
  if (!lookout.sentry.has_ranks()) {
    return false;
  }
  const auto alarm = lookout.sentry.check(ProcessTree::read(launcher), Sentry::Clock::now());
  lookout.hang = alarm ? alarm->hang : std::nullopt;
  return alarm.has_value();
}

}  // namespace

void bind_ranks(nb::module_& module) {
  nb::class_<Lookout>(module, "Sentry")
      .def(nb::init<const std::filesystem::path&>())
      .def("is_hopeless", &is_hopeless)
      .def_ro("hang", &Lookout::hang)
      .def_prop_ro("awaited", [](const Lookout& self) { return self.sentry.awaited(); })
      .def_prop_ro("bystanders", [](const Lookout& self) { return self.sentry.bystanders(); });
}

}  // namespace memfit::bindings
