/* Preloaded into a sidecar, this logs every write and sync of the files in one folder, for `power.py` to replay. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { WRITE, TRUNCATE, SYNC, NAME, SYNC_FOLDER };

static char folder[4096];
static int log_file = -1;

static void record(uint64_t kind, uint64_t inode, uint64_t offset, const void *data, uint64_t size) {
    uint64_t head[] = {kind, inode, offset, size};
    struct iovec parts[] = {{head, sizeof head}, {(void *)data, size}};
    if (writev(log_file, parts, 2) < 0) _exit(70);
}

/* Each file is kept open, so that its inode's number is never given to another. */
static void pin(int directory, const char *name, ino_t inode) {
    static ino_t pinned[4096];
    static size_t count;
    for (size_t index = 0; index < count; index++)
        if (pinned[index] == inode) return;
    if (count == sizeof pinned / sizeof *pinned || openat(directory, name, O_PATH) < 0) _exit(71);
    pinned[count++] = inode;
}

static void record_names(void) {
    DIR *listing = opendir(folder);
    for (struct dirent *entry; (entry = readdir(listing));) {
        struct stat facts;
        if (fstatat(dirfd(listing), entry->d_name, &facts, 0) || !S_ISREG(facts.st_mode)) continue;
        pin(dirfd(listing), entry->d_name, facts.st_ino);
        record(NAME, facts.st_ino, 0, entry->d_name, strlen(entry->d_name));
    }
    closedir(listing);
    record(SYNC_FOLDER, 0, 0, "", 0);
}

void power_watch(const char *watched, const char *log_path) {
    snprintf(folder, sizeof folder, "%s", watched);
    log_file = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
    record_names();
}

/* Logs what was done to an open file, and returns whether that file is watched. */
static int note(uint64_t kind, int file, uint64_t offset, const void *data, uint64_t size) {
    char link[32], path[4096] = {0};
    struct stat facts;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (log_file < 0 || readlink(link, path, sizeof path - 1) < 0) return 0;
    if (strncmp(path, folder, strlen(folder)) || fstat(file, &facts)) return 0;
    if (S_ISDIR(facts.st_mode)) {
        record_names();
    } else {
        pin(AT_FDCWD, link, facts.st_ino);
        record(kind, facts.st_ino, offset, data, size);
    }
    return 1;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset) {
    note(WRITE, file, offset, data, size);
    return REAL(pwrite64)(file, data, size, offset);
}

int ftruncate64(int file, off64_t size) {
    note(TRUNCATE, file, size, "", 0);
    return REAL(ftruncate64)(file, size);
}

/* The power can go between a write and its sync only if syncing takes some time. */
static int synced(int file) {
    if (log_file >= 0) usleep(500);
    return note(SYNC, file, 0, "", 0);
}

int fsync(int file) { return synced(file) ? 0 : REAL(fsync)(file); }
int fdatasync(int file) { return synced(file) ? 0 : REAL(fdatasync)(file); }
