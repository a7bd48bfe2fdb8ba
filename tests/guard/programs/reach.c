// reach WAY PORT|PATH: sends a byte to 127.0.0.1 or to a Unix socket, and prints the errno or 0.
// With the way "own", it first listens on a port of its own.
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static long reach(const char* way, const char* where) {
  struct sockaddr_in address = {AF_INET, htons(atoi(where)), {htonl(INADDR_LOOPBACK)}};
  struct sockaddr* target = (struct sockaddr*)&address;
  socklen_t size = sizeof address;
  struct iovec part = {"x", 1};
  struct mmsghdr message = {{target, size, &part, 1}};
  const int stream = socket(AF_INET, SOCK_STREAM, 0);
  const int datagrams = socket(AF_INET, SOCK_DGRAM, 0);
  if (strcmp(way, "own") == 0) {
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    return bind(server, target, size) || listen(server, 1) || getsockname(server, target, &size)
               ? -1
               : connect(stream, target, size);
  }
  if (strcmp(way, "unix") == 0) {
    struct sockaddr_un path = {AF_UNIX};
    strncpy(path.sun_path, where, sizeof path.sun_path - 1);
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr*)&path, sizeof path);
  }
  if (strcmp(way, "connect") == 0) {
    return connect(stream, target, size);
  }
  if (strcmp(way, "sendto") == 0) {
    return sendto(datagrams, "x", 1, 0, target, size);
  }
  if (strcmp(way, "sendmsg") == 0) {
    return sendmsg(datagrams, &message.msg_hdr, 0);
  }
  if (strcmp(way, "sendmmsg") == 0) {
    return sendmmsg(datagrams, &message, 1, 0);
  }
  return connect(datagrams, target, size) ? -1 : send(datagrams, "x", 1, 0);
}

int main(int count, char** arguments) {
  return count != 3 || printf("%d\n", reach(arguments[1], arguments[2]) < 0 ? errno : 0) < 0;
}
