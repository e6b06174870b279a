/* For LD_PRELOAD: each call that waits for the disk takes DELAY_MS longer, as on an SD card. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void delay(void) {
    struct timespec left = {DELAY_MS / 1000, DELAY_MS % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

/* LMDB's second flush is a write to a file that it has opened with O_DSYNC. */
static int writes_through(int file) {
    int flags = fcntl(file, F_GETFL);
    return flags != -1 && (flags & O_DSYNC);
}

#define DELAYED(type, name, parameters, arguments, is_flush) \
    type name parameters {                                   \
        static type(*real) parameters;                       \
        if (!real) real = dlsym(RTLD_NEXT, #name);           \
        if (is_flush) delay();                               \
        return real arguments;                               \
    }

DELAYED(int, fsync, (int file), (file), 1)
DELAYED(int, fdatasync, (int file), (file), 1)
DELAYED(int, msync, (void *start, size_t size, int flags), (start, size, flags), flags & MS_SYNC)
DELAYED(ssize_t, pwrite, (int file, const void *data, size_t size, off_t place),
        (file, data, size, place), writes_through(file))
DELAYED(ssize_t, pwrite64, (int file, const void *data, size_t size, off64_t place),
        (file, data, size, place), writes_through(file))
