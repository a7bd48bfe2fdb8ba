#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "guard/view/kernel.hpp"
#include "guard/view/listing.hpp"
#include "guard/view/operations.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {

/// A view over a small project, which must be unchanged at the end of every test.
class ViewTest : public testing::Test {
 protected:
  using Names = std::vector<std::string>;

  void SetUp() override {
    root_ = join(std::filesystem::canonical(testing::TempDir()).string(), random_name(12));
    for (const char* folder : {"view", "allowed", "project/runs/one"}) {
      std::filesystem::create_directories(join(root_, folder));
    }
    std::ofstream(path("best.pt")) << "best";
    std::ofstream(path("runs/one/model.bin")) << "one";
    std::filesystem::create_symlink("runs/one", path("latest"));
    layout_.emplace(
        Layout::Settings{.root = join(root_, "view"), .allowed = {join(root_, "allowed")}});
    ASSERT_EQ(layout().create(), 0);
    before_ = snapshot();
  }

  void TearDown() override {
    EXPECT_EQ(snapshot(), before_);
    remove_tree(root_);
  }

  [[nodiscard]] const Layout& layout() const { return *layout_; }
  [[nodiscard]] std::string path(std::string_view name) const {
    return join(join(root_, "project"), name);
  }
  [[nodiscard]] Entry at(std::string_view name, Last last = Last::name) const {
    return resolve(layout(), path(name), last);
  }

  [[nodiscard]] long put(std::string_view name, std::string_view text, int flags = O_TRUNC) const {
    flags |= O_WRONLY | O_CREAT;
    const Descriptor file(open_entry(layout(), at(name, last_for_open(flags)), flags, 0644));
    return file ? write_all(file.get(), text) : file.get();
  }
  [[nodiscard]] std::string get(std::string_view name) const {
    const Entry entry = at(name, Last::follow);
    return entry.exists() ? read_file(entry.physical) : "(missing)";
  }
  [[nodiscard]] long move(std::string_view from, std::string_view to, unsigned flags = 0) const {
    return rename_entry(layout(), at(from), at(to), flags);
  }
  [[nodiscard]] Names names_in(std::string_view name) const {
    std::vector<Name> entries;
    EXPECT_EQ(list(layout(), at(name, Last::follow), entries), 0);
    Names names;
    for (const Name& entry : entries) {
      if (!entry.is_dot()) {
        names.push_back(entry.text);
      }
    }
    std::ranges::sort(names);
    return names;
  }

 private:
  [[nodiscard]] std::map<std::string, std::string> snapshot() const {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path(""))) {
      Status status{};
      link_status(entry.path(), status);
      files[entry.path()] = std::to_string(status.st_mode) + read_file(entry.path()) +
                            std::to_string(status.st_ctim.tv_nsec);
    }
    return files;
  }

  std::string root_;
  std::optional<Layout> layout_;
  std::map<std::string, std::string> before_;
};

}  // namespace memfit::guard
