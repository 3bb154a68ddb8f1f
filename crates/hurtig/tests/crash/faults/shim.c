// Counts a process's file-system calls under one folder, and makes one of them go wrong.
//
//   FAULT_ROOT   the folder
//   FAULT_LOG    the file that the log is added to
//   FAULT_AT     the number of the call that goes wrong, from 1
//   FAULT_AFTER  if set, counting starts after a rename to a path that ends with this
//   FAULT_KIND   `kill`, or `error` for ENOSPC or EIO
//
// A kill counts no call that only reads, since it would leave the same as one at the next call. A
// write that goes wrong writes half of its bytes first. A sync is not passed on, which is faster,
// but logs what it would have made durable. The log has one event on each line:
//
//   call NAME PATH | fault NAME PATH
//   created INODE | written INODE | sync-failed INODE
//   file INODE HEX-CONTENTS
//   folder INODE (KIND INODE LINKS NAME)...

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// Held through each call, so that the log has the true order.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const char *root, *after;
static FILE *events;
static long countdown;
static bool kills;

__attribute__((constructor)) static void start(void) {
    events = fopen(getenv("FAULT_LOG"), "ae");
    after = getenv("FAULT_AFTER");
    countdown = atol(getenv("FAULT_AT"));
    kills = !strcmp(getenv("FAULT_KIND"), "kill");
    root = getenv("FAULT_ROOT");
}

// The path of `name` in the folder `fd`, or that of `fd` itself.
static const char *path_of(int fd, const char *name) {
    static __thread char path[2 * PATH_MAX];
    if (name && (name[0] == '/' || fd == AT_FDCWD)) return name;
    char link[32];
    sprintf(link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX);
    snprintf(path + (length < 0 ? 0 : length), PATH_MAX, name ? "/%s" : "", name);
    return path;
}

static bool is_watched(const char *path) { return root && !strncmp(path, root, strlen(root)); }

// Starts a call, and returns whether it is the one to go wrong.
static bool enter(const char *call, const char *path) {
    pthread_mutex_lock(&mutex);
    bool only_reads = strstr(call, "read") || !strcmp(call, "opendir");
    bool is_fault = !after && !(kills && only_reads) && --countdown == 0;
    fprintf(events, "%s %s %s\n", is_fault ? "fault" : "call", call, path);
    return is_fault;
}

static long leave(long result) {
    int error = errno;
    fflush(events);
    pthread_mutex_unlock(&mutex);
    errno = error;
    return result;
}

static long fail(int error) {
    fflush(events);
    if (kills) {
        kill(getpid(), SIGKILL);
        pause();
    }
    errno = error;
    return leave(-1);
}

// Returns from the function unless the call is watched and goes ahead.
#define INTERCEPT(name, path, error, call) \
    if (!is_watched(path)) return call;    \
    if (enter(name, path)) return fail(error)

static void note(const char *event, int fd, const char *name) {
    struct stat status;
    int error = errno;
    if (!fstatat(fd, name, &status, AT_EMPTY_PATH)) fprintf(events, "%s %lu\n", event, status.st_ino);
    errno = error;
}

static int open_in(int folder, const char *name, int flags, va_list rest) {
    int mode = va_arg(rest, int);
    INTERCEPT(flags & O_ACCMODE ? "open" : "open-to-read", path_of(folder, name), flags & O_CREAT ? ENOSPC : EIO,
              REAL(openat)(folder, name, flags, mode));
    bool is_new = (flags & O_TMPFILE) == O_TMPFILE || faccessat(folder, name, F_OK, 0);
    int fd = REAL(openat)(folder, name, flags, mode);
    if (fd >= 0 && is_new) note("created", fd, "");
    return leave(fd);
}

#define OPEN(name, folder, ...)                       \
    int name(__VA_ARGS__, int flags, ...) {           \
        va_list rest;                                 \
        va_start(rest, flags);                        \
        int fd = open_in(folder, path, flags, rest);  \
        va_end(rest);                                 \
        return fd;                                    \
    }

OPEN(open, AT_FDCWD, const char *path)
OPEN(open64, AT_FDCWD, const char *path)
OPEN(openat, folder, int folder, const char *path)
OPEN(openat64, folder, int folder, const char *path)

DIR *opendir(const char *path) {
    if (!is_watched(path)) return REAL(opendir)(path);
    if (enter("opendir", path)) return fail(EIO), NULL;
    return (DIR *)leave((long)REAL(opendir)(path));
}

// A call that needs no more than to be counted.
#define PLAIN(type, name, parameters, arguments, path, error) \
    type name parameters {                                    \
        INTERCEPT(#name, path, error, REAL(name) arguments);  \
        return leave(REAL(name) arguments);                   \
    }

PLAIN(ssize_t, read, (int fd, void *to, size_t n), (fd, to, n), path_of(fd, NULL), EIO)
PLAIN(ssize_t, pread64, (int fd, void *to, size_t n, off64_t at), (fd, to, n, at), path_of(fd, NULL), EIO)
PLAIN(int, ftruncate64, (int fd, off64_t size), (fd, size), path_of(fd, NULL), EIO)
PLAIN(int, unlink, (const char *path), (path), path, EIO)
PLAIN(int, unlinkat, (int fd, const char *name, int flags), (fd, name, flags), path_of(fd, name), EIO)
PLAIN(int, rmdir, (const char *path), (path), path, EIO)
PLAIN(int, linkat, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags),
      path_of(b, to), ENOSPC)

// A call that writes `n` bytes, or pieces, to `fd`.
#define WRITE(name, parameters, arguments)                              \
    ssize_t name parameters {                                           \
        if (!is_watched(path_of(fd, NULL))) return REAL(name) arguments; \
        bool is_fault = enter(#name, path_of(fd, NULL));                \
        if (is_fault) n /= 2;                                           \
        ssize_t written = REAL(name) arguments;                         \
        note("written", fd, "");                                        \
        return is_fault ? fail(ENOSPC) : leave(written);                \
    }

WRITE(write, (int fd, const void *from, size_t n), (fd, from, n))
WRITE(writev, (int fd, const struct iovec *from, int n), (fd, from, n))
WRITE(pwrite64, (int fd, const void *from, size_t n, off64_t at), (fd, from, n, at))
WRITE(copy_file_range, (int from, off64_t *a, int fd, off64_t *b, size_t n, unsigned flags),
      (from, a, fd, b, n, flags))

int mkdir(const char *path, mode_t mode) {
    INTERCEPT("mkdir", path, ENOSPC, REAL(mkdir)(path, mode));
    int result = REAL(mkdir)(path, mode);
    if (!result) note("created", AT_FDCWD, path);
    return leave(result);
}

int rename(const char *from, const char *to) {
    INTERCEPT("rename", to, ENOSPC, REAL(rename)(from, to));
    if (after && strlen(to) >= strlen(after) && !strcmp(strchr(to, 0) - strlen(after), after)) after = NULL;
    return leave(REAL(rename)(from, to));
}

static void log_folder(const char *path, ino_t inode) {
    fprintf(events, "folder %lu", inode);
    DIR *folder = REAL(opendir)(path);
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat own;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        if (fstatat(dirfd(folder), entry->d_name, &own, 0)) continue;
        fprintf(events, " %s %lu %lu %s", S_ISDIR(own.st_mode) ? "folder" : "file", own.st_ino,
                (unsigned long)own.st_nlink, entry->d_name);
    }
    closedir(folder);
}

static void log_file(const char *path, ino_t inode) {
    fprintf(events, "file %lu ", inode);
    FILE *file = fopen(path, "r");
    for (int byte; (byte = getc(file)) != EOF;) fprintf(events, "%02x", byte);
    fclose(file);
}

int fsync(int fd) {
    if (!is_watched(path_of(fd, NULL))) return 0;
    if (enter("fsync", path_of(fd, NULL))) {
        if (!kills) note("sync-failed", fd, "");
        return fail(EIO);
    }
    char link[32];
    struct stat status;
    sprintf(link, "/proc/self/fd/%d", fd);
    fstat(fd, &status);
    (S_ISDIR(status.st_mode) ? log_folder : log_file)(link, status.st_ino);
    fputc('\n', events);
    return leave(0);
}

int fdatasync(int fd) { return fsync(fd); }
