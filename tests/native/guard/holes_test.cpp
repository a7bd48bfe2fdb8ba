#include "guard/view/holes.hpp"

#include <random>

#include "view_fixture.hpp"

namespace memfit::guard {
namespace {

class Holes : public ViewTest {
 protected:
  [[nodiscard]] std::string file_path() const { return path("../allowed/file"); }
  [[nodiscard]] Descriptor open() const { return open_file(file_path(), O_RDWR | O_CREAT, 0600); }
};

TEST_F(Holes, OnlyLongRunsCount) {
  EXPECT_FALSE(has_zero_run(std::string(kHoleBytes - 1, '\0')));
  EXPECT_FALSE(has_zero_run(std::string(3 * kHoleBytes, 'x')));
  EXPECT_TRUE(has_zero_run(std::string(5, 'x').append(2 * kHoleBytes, '\0')));
}

TEST_F(Holes, ZerosTakeNoSpace) {
  const std::string zeros(std::size_t{4} << 20, '\0');
  ASSERT_EQ(write_sparse(open().get(), zeros, 100), std::ssize(zeros));
  Status status{};
  ASSERT_EQ(link_status(file_path(), status), 0);
  EXPECT_EQ(status.st_size, 100 + std::ssize(zeros));
  EXPECT_LT(status.st_blocks * 512, 100'000);
}

TEST_F(Holes, OverlappingWritesReadBackExactly) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  const Descriptor file = open();
  std::string expected;
  for (int round = 0; round < 100; ++round) {
    std::string data;
    for (int part = 0; part < 3; ++part) {
      const char filler = random() % 2 == 0 ? '\0' : 'x';
      data.append(1 + random() % (3 * kHoleBytes), filler);
    }
    const std::size_t offset = random() % (10 * kHoleBytes);
    ASSERT_EQ(write_sparse(file.get(), data, static_cast<off_t>(offset)), std::ssize(data));
    expected.resize(std::max(expected.size(), offset + data.size()));
    data.copy(expected.data() + offset, data.size());
    ASSERT_TRUE(read_file(file_path()) == expected) << "round " << round;
  }
}

}  // namespace
}  // namespace memfit::guard
