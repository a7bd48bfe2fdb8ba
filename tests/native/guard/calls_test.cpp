#include <cstring>
#include <set>

#include "guard/calls/table.hpp"
#include "view_fixture.hpp"

namespace memfit::guard {
namespace {

class TestCaller final : public Caller {
 public:
  [[nodiscard]] Thread thread() const override { return {}; }
  [[nodiscard]] std::optional<std::string> read_text(Address from) const override {
    return from == 0 ? std::nullopt : std::optional<std::string>(reinterpret_cast<char*>(from));
  }
  [[nodiscard]] bool read(Address from, void* to, std::size_t size) const override {
    return from != 0 && std::memcpy(to, reinterpret_cast<void*>(from), size) != nullptr;
  }
  [[nodiscard]] bool write(Address to, const void* from, std::size_t size) const override {
    return to != 0 && std::memcpy(reinterpret_cast<void*>(to), from, size) != nullptr;
  }
};

class Calls : public ViewTest {
 protected:
  /// Empty if the call is left to the kernel.
  template <typename... Ts>
  std::optional<long> serve(long number, const Ts&... arguments) {
    const Reply reply =
        serve_file_call(number, {layout(), TestCaller(), {to_argument(arguments)...}});
    return reply.kind == Reply::Kind::pass ? std::nullopt : std::optional(reply.value);
  }
};

TEST_F(Calls, NoNumberIsServedTwice) {
  std::set<long> numbers;
  for (const FileCall& call : file_calls()) {
    EXPECT_TRUE(numbers.insert(call.number).second) << call.number;
  }
}

TEST_F(Calls, RealReadsAndAllowedWritesAreLeftToTheKernel) {
  EXPECT_FALSE(serve(SYS_openat, AT_FDCWD, path("latest/model.bin"), O_RDONLY));
  EXPECT_FALSE(serve(SYS_mkdirat, AT_FDCWD, path("../allowed/new"), 0755));
  EXPECT_EQ(serve(SYS_mkdirat, AT_FDCWD, path("new"), 0755), 0);
}

TEST_F(Calls, BadArgumentsGetTheKernelsErrors) {
  ASSERT_EQ(put("new", ""), 0);
  EXPECT_EQ(serve(SYS_unlinkat, AT_FDCWD, nullptr, 0), -EFAULT);
  EXPECT_EQ(serve(SYS_unlinkat, -5, std::string("name"), 0), -EBADF);
  EXPECT_EQ(serve(SYS_unlinkat, AT_FDCWD, std::string(), 0), -ENOENT);
  EXPECT_EQ(serve(SYS_mkdirat, AT_FDCWD, path(std::string(300, 'x')), 0755), -ENAMETOOLONG);
  EXPECT_EQ(serve(SYS_newfstatat, AT_FDCWD, path("new"), nullptr, 0), -EFAULT);
}

TEST_F(Calls, AFolderKeepsItsIdentityWhenItsModeChanges) {
  Status real{};
  Status shown{};
  ASSERT_EQ(link_status(path("runs"), real), 0);
  ASSERT_EQ(serve(SYS_fchmod, open_file(path("runs"), O_RDONLY).get(), 0711), 0);
  ASSERT_EQ(serve(SYS_newfstatat, AT_FDCWD, path("runs"), &shown, 0), 0);
  EXPECT_EQ(shown.st_ino, real.st_ino);
  EXPECT_EQ(shown.st_mode, S_IFDIR | 0711);
}

TEST_F(Calls, TruncateKeepsTheStart) {
  ASSERT_EQ(serve(SYS_truncate, path("best.pt"), 2), 0);
  EXPECT_EQ(get("best.pt"), "be");
}

}  // namespace
}  // namespace memfit::guard
