#include <atomic>
#include <cstdio>
#include <thread>

#include "guard/view/changes.hpp"
#include "view_fixture.hpp"

namespace memfit::guard {
namespace {

using Operations = ViewTest;

TEST_F(Operations, AppendingStartsFromTheRealContents) {
  ASSERT_EQ(put("best.pt", "!", O_APPEND), 0);
  EXPECT_EQ(get("best.pt"), "best!");
}

TEST_F(Operations, AFolderMadeAgainIsEmpty) {
  EXPECT_EQ(remove_directory(layout(), at("runs/one")), -ENOTEMPTY);
  ASSERT_EQ(unlink_entry(layout(), at("runs/one/model.bin")), 0);
  ASSERT_EQ(remove_directory(layout(), at("runs/one")), 0);
  EXPECT_EQ(names_in("runs"), Names{});
  ASSERT_EQ(create_directory(layout(), at("runs/one"), 0755), 0);
  EXPECT_EQ(names_in("runs/one"), Names{});
  EXPECT_EQ(get("runs/one/model.bin"), "(missing)");
}

TEST_F(Operations, ARenamedFileIsCopiedOnlyWhenWritten) {
  ASSERT_EQ(move("runs", "old"), 0);
  EXPECT_EQ(names_in("."), (Names{"best.pt", "latest", "old"}));
  EXPECT_EQ(at("old/one/model.bin").physical, path("runs/one/model.bin"));
  ASSERT_EQ(put("old/one/model.bin", "!", O_APPEND), 0);
  EXPECT_EQ(get("old/one/model.bin"), "one!");
}

TEST_F(Operations, AFolderRenamedOntoARealNameHidesWhatWasThere) {
  ASSERT_EQ(move("runs", "old"), 0);
  ASSERT_EQ(create_directory(layout(), at("new"), 0755), 0);
  ASSERT_EQ(create_directory(layout(), at("new/one"), 0755), 0);
  ASSERT_EQ(move("new", "runs"), 0);
  EXPECT_EQ(names_in("runs/one"), Names{});
}

TEST_F(Operations, RenameRefusesWhatTheKernelDoes) {
  EXPECT_EQ(move("absent", "new"), -ENOENT);
  EXPECT_EQ(move("best.pt", "runs"), -EISDIR);
  EXPECT_EQ(move("best.pt", "new/"), -ENOTDIR);
  EXPECT_EQ(move("runs", "best.pt"), -ENOTDIR);
  EXPECT_EQ(move("runs", "runs/one/inside"), -EINVAL);
  EXPECT_EQ(move("best.pt", "latest", RENAME_NOREPLACE), -EEXIST);
  EXPECT_EQ(move("../allowed", "new"), -EBUSY);
  EXPECT_TRUE(collect_changes(layout()).empty());
}

TEST_F(Operations, AHardLinkSharesTheCopy) {
  ASSERT_EQ(link_entry(layout(), at("best.pt"), at("twin")), 0);
  ASSERT_EQ(put("twin", "both"), 0);
  EXPECT_EQ(get("best.pt"), "both");
}

TEST_F(Operations, AFolderMovedToAnAllowedOneBecomesReal) {
  ASSERT_EQ(move("runs", "../allowed/runs"), 0);
  EXPECT_EQ(read_file(path("../allowed/runs/one/model.bin")), "one");
  EXPECT_EQ(names_in("../allowed/runs"), Names{"one"});
  EXPECT_FALSE(at("runs").exists());
}

TEST_F(Operations, OneThreadWinsAnExclusiveCreateOverADeletedFile) {
  for (int round = 0; round < 20; ++round) {
    ASSERT_EQ(unlink_entry(layout(), at("best.pt")), 0);
    std::atomic<int> winners = 0;
    {
      std::array<std::jthread, 4> threads;
      for (std::jthread& thread : threads) {
        thread = std::jthread([&] { winners += put("best.pt", "lock", O_EXCL) == 0 ? 1 : 0; });
      }
    }
    ASSERT_EQ(winners, 1);
  }
}

TEST_F(Operations, ChangesAreSortedAndNet) {
  ASSERT_EQ(put("draft", "final"), 0);
  ASSERT_EQ(move("draft", "best.pt"), 0);
  ASSERT_EQ(move("runs/one", "kept"), 0);
  EXPECT_EQ(collect_changes(layout()),
            (std::vector<Change>{{path("best.pt"), Change::Kind::modified, 5},
                                 {path("kept"), Change::Kind::created, std::nullopt},
                                 {path("kept/model.bin"), Change::Kind::created, 3},
                                 {path("runs/one"), Change::Kind::deleted, std::nullopt}}));
}

}  // namespace
}  // namespace memfit::guard
