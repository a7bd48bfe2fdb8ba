// Loads the library that it is given, and exits with that library's answer.
#include <dlfcn.h>
#include <stddef.h>

int main(int count, char** arguments) {
  void* library = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  return library == NULL ? 1 : ((int (*)(void))dlsym(library, "answer"))();
}
