// One function for each family of system calls. `flags` are the AT_* flags unless said otherwise.
#pragma once

#include "guard/calls/request.hpp"

namespace memfit::guard::calls {

// reading.cpp
Reply status(const Request& request, At where, Address out, int flags);
Reply extended_status(const Request& request, At where, int flags, unsigned mask, Address out);
Reply file_system_status(const Request& request, At where, Address out);
Reply access(const Request& request, At where, int mode, int flags);
Reply link_target(const Request& request, At where, Address out, int size);
Reply working_directory(const Request& request, Address out, std::size_t size);
/// Lists the names if `name` is 0.
Reply get_attribute(const Request& request, At where, int flags, Address name, Address out,
                    std::size_t size);

// naming.cpp
/// `flags` are the O_* flags.
Reply open(const Request& request, At where, int flags, mode_t mode);
Reply truncate(const Request& request, At where, off_t length);
Reply new_directory(const Request& request, At where, mode_t mode);
Reply new_node(const Request& request, At where, mode_t mode, unsigned device);
Reply new_symlink(const Request& request, Address target, At where);
Reply new_link(const Request& request, At from, At to, int flags);
Reply remove(const Request& request, At where, int flags);
/// `flags` are the RENAME_* flags.
Reply rename(const Request& request, At from, At to, unsigned flags);

// attributes.cpp. A null path means the descriptor itself.
enum class TimeUnit { seconds, microseconds, nanoseconds };
Reply change_mode(const Request& request, At where, mode_t mode, int flags);
Reply change_owner(const Request& request, At where, uid_t user, gid_t group, int flags);
Reply change_times(const Request& request, At where, Address times, TimeUnit unit, int flags);
/// These two take their other arguments from the request, where all three forms agree.
Reply set_attribute(const Request& request, At where, int flags);
Reply remove_attribute(const Request& request, At where, int flags);

}  // namespace memfit::guard::calls
