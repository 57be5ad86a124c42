// Preloaded into the server, this makes the folder DISK_ROOT a disk that a test controls. See disk.rs.
//
// DISK_STATE holds:
//   journal    "F inode length" for each sync of a file, "D inode" and its "E inode type name" lines for
//              each sync of a folder, and the same under "d" for a state that nothing has synced
//   removed/   everything that has lost its name, by inode, since a power cut may give it back
//   fault      "<kind> <part of a path>" while a test wants one

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FULL = 'w', FULL_AT_SYNC = 's', BROKEN_SYNC = 'e', IGNORED_SYNC = 'i' };

static const char *root, *state;
static long steps_left;
static int journal;
// Keeps a folder from changing while it is listed.
static pthread_mutex_t names = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void start(void) {
  char path[PATH_MAX];
  root = getenv("DISK_ROOT");
  state = getenv("DISK_STATE");
  steps_left = atol(getenv("DISK_CRASH_AT") ?: "0");
  snprintf(path, sizeof path, "%s/journal", state);
  journal = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

static int is_inside(const char *path) { return root && !strncmp(path, root, strlen(root)); }

static int path_of(int fd, char *path) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = fd > STDERR_FILENO ? readlink(link, path, PATH_MAX - 1) : -1;
  path[length < 0 ? 0 : length] = 0;
  return is_inside(path);
}

// Counts one change to the disk, and gives the kind of fault that applies to it, or 0.
static char step(const char *path) {
  char name[PATH_MAX], fault[PATH_MAX] = "";
  if (__atomic_sub_fetch(&steps_left, 1, __ATOMIC_SEQ_CST) == 0) kill(getpid(), SIGKILL);
  snprintf(name, sizeof name, "%s/fault", state);
  int fd = open(name, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  ssize_t length = read(fd, fault, sizeof fault - 1);
  close(fd);
  // A pattern may end with a newline, to match the end of the path.
  snprintf(name, sizeof name, "%s\n", path + strlen(root));
  return length >= 2 && strstr(name, fault + 2) ? fault[0] : 0;
}

static int fail(int code) {
  errno = code;
  return -1;
}

// A full disk takes part of a write before it refuses, and overwrites need no room.
static ssize_t put(int fd, const void *bytes, size_t count, off_t offset) {
  char path[PATH_MAX];
  struct stat file;
  if (path_of(fd, path) && step(path) == FULL && !fstat(fd, &file) &&
      (offset < 0 || offset + (off_t)count > file.st_size) && (count /= 2) == 0)
    return fail(ENOSPC);
  return offset < 0 ? syscall(SYS_write, fd, bytes, count)
                    : syscall(SYS_pwrite64, fd, bytes, count, offset);
}

ssize_t write(int fd, const void *bytes, size_t count) { return put(fd, bytes, count, -1); }
ssize_t pwrite(int fd, const void *bytes, size_t count, off_t at) { return put(fd, bytes, count, at); }
ssize_t pwrite64(int fd, const void *bytes, size_t count, off_t at) { return put(fd, bytes, count, at); }

static void list(char tag, const char *path) {
  char *text;
  size_t length;
  struct stat it;
  pthread_mutex_lock(&names);
  DIR *folder = opendir(path);
  if (folder && !fstat(dirfd(folder), &it)) {
    FILE *out = open_memstream(&text, &length);
    fprintf(out, "%c %lu\n", tag, it.st_ino);
    for (struct dirent *entry; (entry = readdir(folder));)
      if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..") &&
          !fstatat(dirfd(folder), entry->d_name, &it, AT_SYMLINK_NOFOLLOW))
        fprintf(out, "E %lu %c %s\n", it.st_ino, S_ISDIR(it.st_mode) ? 'd' : 'f', entry->d_name);
    fputs(".\n", out);
    fclose(out);
    syscall(SYS_write, journal, text, length);
    free(text);
  }
  if (folder) closedir(folder);
  pthread_mutex_unlock(&names);
}

// The journal stands in for the disk, so nothing is really synced.
int fsync(int fd) {
  char path[PATH_MAX], line[64];
  struct stat it;
  if (!path_of(fd, path) || fstat(fd, &it)) return 0;
  switch (step(path)) {
    case FULL_AT_SYNC: return fail(ENOSPC);
    case BROKEN_SYNC: return fail(EIO);
    case IGNORED_SYNC: return 0;
  }
  if (S_ISDIR(it.st_mode)) {
    list('D', path);
    return 0;
  }
  syscall(SYS_write, journal, line, snprintf(line, sizeof line, "F %lu %ld\n", it.st_ino, it.st_size));
  *strrchr(path, '/') = 0;
  list('d', path);
  return 0;
}

int fdatasync(int fd) { return fsync(fd); }

// RocksDB's reserve for its log would make each store 35 MB.
int fallocate(int fd, int mode, off_t offset, off_t length) { return 0; }

static int resolve(int folder, const char *name, char *path) {
  if (*name == '/' || folder == AT_FDCWD) return is_inside(strcpy(path, name));
  return path_of(folder, path) && strcat(strcat(path, "/"), name);
}

static int grave_of(const char *path, char *grave) {
  struct stat it;
  return !lstat(path, &it) && snprintf(grave, PATH_MAX, "%s/removed/%lu", state, it.st_ino);
}

static int is_empty(const char *path) {
  int entries = 0;
  DIR *folder = opendir(path);
  while (folder && readdir(folder)) entries++;
  return folder && !closedir(folder) && entries == 2;
}

int unlinkat(int folder, const char *name, int flags) {
  char path[PATH_MAX], grave[PATH_MAX];
  if (!resolve(folder, name, path)) return syscall(SYS_unlinkat, folder, name, flags);
  step(path);
  pthread_mutex_lock(&names);
  int result, exists = grave_of(path, grave);
  if (exists && flags & AT_REMOVEDIR && is_empty(path)) {
    result = syscall(SYS_renameat2, AT_FDCWD, path, AT_FDCWD, grave, 0);
  } else {
    if (exists) link(path, grave);
    result = syscall(SYS_unlinkat, folder, name, flags);
  }
  pthread_mutex_unlock(&names);
  return result;
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }
int rmdir(const char *path) { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }

int rename(const char *from, const char *to) {
  char grave[PATH_MAX];
  if (is_inside(to)) step(to);
  pthread_mutex_lock(&names);
  if (is_inside(to) && grave_of(to, grave)) link(to, grave);
  int result = syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
  pthread_mutex_unlock(&names);
  return result;
}
