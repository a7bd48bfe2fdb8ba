#include <memory>
#include <utility>

#include "bindings/bindings.hpp"
#include "ranks/sentry.hpp"

namespace memfit::bindings {
namespace {

// A sentry from the moment that a rank makes the board, which most jobs never do.
struct Lookout {
  explicit Lookout(std::filesystem::path ranks_folder) : folder(std::move(ranks_folder)) {}

  Sentry* find_sentry() {
    if (!sentry && Board::exists(folder)) {
      board.reset(&Board::open(folder));
      sentry.emplace(*board);
    }
    return sentry && sentry->has_ranks() ? &*sentry : nullptr;
  }

  bool is_hopeless(int launcher) {
    if (find_sentry() == nullptr) {
      return false;
    }
    const auto alarm = sentry->check(ProcessTree::read(launcher), Sentry::Clock::now());
    hang = alarm ? alarm->hang : std::nullopt;
    return alarm.has_value();
  }

  std::optional<std::uint32_t> awaited() {
    return find_sentry() == nullptr ? std::nullopt : sentry->awaited();
  }

  std::vector<std::uint32_t> bystanders() {
    return find_sentry() == nullptr ? std::vector<std::uint32_t>{} : sentry->bystanders();
  }

  std::filesystem::path folder;
  std::unique_ptr<Board, decltype(&Board::close)> board{nullptr, Board::close};
  std::optional<Sentry> sentry;
  std::optional<std::string> hang;
};

}  // namespace

void bind_ranks(nb::module_& module) {
  nb::class_<Lookout>(module, "Sentry")
      .def(nb::init<std::filesystem::path>())
      .def("is_hopeless", &Lookout::is_hopeless)
      .def_ro("hang", &Lookout::hang)
      .def_prop_ro("awaited", &Lookout::awaited)
      .def_prop_ro("bystanders", &Lookout::bystanders);
}

}  // namespace memfit::bindings
