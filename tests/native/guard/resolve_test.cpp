#include "view_fixture.hpp"

namespace memfit::guard {
namespace {

class Resolve : public ViewTest {
 protected:
  [[nodiscard]] bool untouched(std::string_view name) const {
    return is_untouched(layout(), {}, AT_FDCWD, path(name));
  }
  [[nodiscard]] long symlink(const std::string& target, std::string_view name) const {
    return create_node(layout(), at(name),
                       [&](const std::string& link) { return make_symlink(target, link); });
  }
};

TEST_F(Resolve, DotDotAppliesAfterASymlink) {
  EXPECT_EQ(at("latest/..", Last::follow).path, path("runs"));
  EXPECT_TRUE(at("latest/..").ends_in_dot);
}

TEST_F(Resolve, ATrailingSlashNeedsADirectory) {
  EXPECT_EQ(at("latest", Last::link).type, S_IFLNK);
  EXPECT_EQ(at("latest/", Last::link).type, S_IFDIR);
  EXPECT_EQ(at("best.pt/", Last::follow).error, -ENOTDIR);
}

TEST_F(Resolve, OnlyTheLastComponentMayBeMissing) {
  EXPECT_EQ(at("new").error, 0);
  EXPECT_EQ(at("new/file").error, -ENOENT);
  EXPECT_EQ(at("best.pt/file").error, -ENOTDIR);
}

TEST_F(Resolve, SymlinksCrossBetweenTheTrees) {
  ASSERT_EQ(put("runs/one/new", "new"), 0);
  ASSERT_EQ(symlink("best.pt", "alias"), 0);
  EXPECT_EQ(get("latest/new"), "new");
  EXPECT_EQ(get("alias"), "best");
}

TEST_F(Resolve, ALoopOfSymlinksEnds) {
  ASSERT_EQ(symlink("loop", "loop"), 0);
  EXPECT_EQ(at("loop", Last::follow).error, -ELOOP);
}

TEST_F(Resolve, AnUpperPathMeansWhatItShows) {
  ASSERT_EQ(put("new", ""), 0);
  const Entry entry = resolve(layout(), layout().upper(path("best.pt")), Last::follow);
  EXPECT_EQ(entry.physical, path("best.pt"));
  EXPECT_TRUE(entry.diverted);
}

TEST_F(Resolve, TheFastPathNeverSkipsAChange) {
  ASSERT_EQ(put("runs/one/model.bin", "new"), 0);
  ASSERT_EQ(unlink_entry(layout(), at("best.pt")), 0);
  for (const char* name : {"best.pt", "runs", "runs/one/model.bin", "latest/model.bin"}) {
    EXPECT_FALSE(untouched(name)) << name;
  }
}

TEST_F(Resolve, TheFastPathTakesTheNeighboursOfAChange) {
  if (sys(SYS_openat2, AT_FDCWD, nullptr, nullptr, 0) != -EINVAL) {
    GTEST_SKIP() << "this kernel has no openat2";
  }
  ASSERT_EQ(put("new", ""), 0);
  EXPECT_TRUE(untouched("runs/one/model.bin"));
  EXPECT_TRUE(untouched("absent"));
}

TEST_F(Resolve, AnotherProcessFindsTheSameView) {
  const std::optional<Layout> loaded = Layout::load(layout().settings().root);
  ASSERT_TRUE(loaded);
  EXPECT_EQ(loaded->settings().allowed, layout().settings().allowed);
  EXPECT_FALSE(loaded->disk_was_full());
  layout().note_disk_full();
  EXPECT_TRUE(loaded->disk_was_full());
}

}  // namespace
}  // namespace memfit::guard
