// Creating and joining threads.
#include "shim/hooks/hook.h"
#include "shim/process/threads/thread_limit.h"
#include "shim/profiles/memory/linked/linked.h"
#include "shim/profiles/threads/lifecycle.h"

#include <errno.h>
#include <pthread.h>

HOOK(int, pthread_create,
     (pthread_t * handle, const pthread_attr_t *attributes, void *(*routine)(void *),
      void *argument)) {
    linked_before_thread();
    struct thread *thread = lifecycle_prepare(routine, argument, attributes);
    if (!thread)
        return REAL(pthread_create)(handle, attributes, routine, argument);
    stack_id stack = thread->creator_stack;
    struct thread_limit_attempt attempt = {0};
    int host_errno = errno, error;
    // A stack that can't be mapped is reported as EAGAIN too, but leaves ENOMEM in errno.
    do {
        errno = 0;
        error = REAL(pthread_create)(handle, attributes, lifecycle_run, thread);
    } while (error == EAGAIN && errno != ENOMEM && thread_limit_should_retry(&attempt));
    if (!error || !errno)
        errno = host_errno;
    lifecycle_created(thread, stack, error == 0);
    return error;
}

HOOK(int, thrd_create, (pthread_t * handle, int (*routine)(void *), void *argument)) {
    linked_before_thread();
    struct thread *thread =
        lifecycle_prepare((void *(*)(void *))(void (*)(void))routine, argument, NULL);
    if (!thread)
        return REAL(thrd_create)(handle, routine, argument);
    stack_id stack = thread->creator_stack;
    int error = REAL(thrd_create)(handle, lifecycle_run_c11, thread);
    lifecycle_created(thread, stack, error == 0);
    return error;
}

// clang-format off
HOOK(int, pthread_join, (pthread_t handle, void **value))
    WAIT_IN(pthread_join, (handle, value), WAIT_JOIN, handle, false, true)
HOOK(int, thrd_join, (pthread_t handle, int *value))
    WAIT_IN(thrd_join, (handle, value), WAIT_JOIN, handle, false, true)
WAIT_HOOK(WAIT_JOIN, handle, int, pthread_timedjoin_np,
          (pthread_t handle, void **value, const struct timespec *limit), (handle, value, limit))
WAIT_HOOK(WAIT_JOIN, handle, int, pthread_clockjoin_np,
          (pthread_t handle, void **value, clockid_t clock, const struct timespec *limit),
          (handle, value, clock, limit))
