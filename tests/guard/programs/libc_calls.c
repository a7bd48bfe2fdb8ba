// Uses the libc functions that Python does not, in the test project. Built static, it makes the
// same changes by raw system calls.
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

static void put(const char* path, const char* mode, const char* text) {
  FILE* file = fopen(path, mode);
  assert(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int holds(const char* path, const char* text) {
  char found[64] = "";
  FILE* file = fopen(path, "r");
  assert(file != NULL && fread(found, 1, sizeof found - 1, file) > 0 && fclose(file) == 0);
  return strcmp(found, text) == 0;
}

static void streams(void) {
  put("best.pt", "w", "zeros");
  put("best.pt", "a", "!");
  put("best.pt", "r+", "Z");
  assert(holds("best.pt", "Zeros!"));
  assert(fopen("notes.txt", "wx") == NULL && errno == EEXIST);
  FILE* file = fopen("notes.txt", "a");
  assert(file != NULL && ftell(file) == 6);
  assert(freopen("logs/old.log", "a", file) == file && fputs("er", file) >= 0 && fclose(file) == 0);
  assert(holds("logs/old.log", "older"));
  assert((file = tmpfile()) != NULL && fclose(file) == 0);
}

static void temporaries(void) {
  char file[] = "draft-XXXXXX.tmp";
  char folder[] = "stage-XXXXXX";
  const int descriptor = mkstemps(file, 4);
  assert(descriptor >= 0 && write(descriptor, "three", 5) == 5 && close(descriptor) == 0);
  assert(mkdtemp(folder) != NULL && rename(folder, "runs/checkpoint-3") == 0);
  assert(rename(file, "runs/checkpoint-3/model.bin") == 0);
  assert(remove("runs/checkpoint-1/model.bin") == 0 && remove("runs/checkpoint-1") == 0);
}

static void listings(void) {
  glob_t found;
  assert(glob("runs/*/model.bin", 0, NULL, &found) == 0 && found.gl_pathc == 2);
  assert(holds(found.gl_pathv[0], "two") && holds(found.gl_pathv[1], "three"));
  struct dirent** names;
  assert(scandir("runs", &names, NULL, alphasort) == 4);
  assert(strcmp(names[3]->d_name, "checkpoint-3") == 0 && names[3]->d_type == DT_DIR);
  char path[PATH_MAX];
  assert(symlink("runs/checkpoint-3", "newest") == 0 && realpath("newest/model.bin", path) != NULL);
  assert(strstr(path, "/project/runs/checkpoint-3/model.bin") != NULL && !strstr(path, "/view/"));
}

static void attributes(void) {
  struct stat status;
  const int descriptor = open("outside/data.txt", O_RDONLY);
  assert(fchmod(descriptor, 0600) == 0 && fchown(descriptor, getuid(), getgid()) == 0);
  assert(utime("outside/data.txt", &(struct utimbuf){5, 7}) == 0);
  assert(stat("outside/data.txt", &status) == 0);
  assert((status.st_mode & 0777) == 0600 && status.st_mtime == 7);
  umask(027);
  assert(close(creat("masked", 0666)) == 0 && stat("masked", &status) == 0);
  assert((status.st_mode & 0777) == 0640 && unlink("masked") == 0);
}

static void children(void) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, "notes.txt", O_WRONLY | O_TRUNC, 0);
  pid_t child;
  int status;
  char* command[] = {"cat", "best.pt", NULL};
  assert(posix_spawnp(&child, "cat", &actions, NULL, command, environ) == 0);
  assert(waitpid(child, &status, 0) == child && holds("notes.txt", "Zeros!"));

  assert(mkfifo("pipe", 0600) == 0);
  if (fork() == 0) {
    put("pipe", "w", "through");
    _exit(0);
  }
  assert(holds("pipe", "through") && unlink("pipe") == 0);
}

int main(void) {
  streams();
  temporaries();
  listings();
  attributes();
  children();
  return 0;
}
