// Everything that differs between C libraries. Each file in libc/ defines:
//
//   LIBC_FIRST_RT                 the first real-time signal that it leaves to the application
//   LIBC_FILE_NAME                its name, for dlopen
//   LIBC_NAME, libc_version       for people; the version may be ""
//   LIBC_COPIES_MESSAGES          sendmsg and recvmsg give the kernel a copy of their header
//   libc_next                     the definition of a function that ours hides
//   libc_own_clock                libc's clock_gettime, whoever else defines one
//   libc_error_text               strerror, in English and without a lock
//   libc_mutex_may_be_held        a look at a lock, without taking it; any of these may be stale
//   libc_mutex_may_have_waiters
//   libc_mutex_is_held            slower than the first, and exact
//   libc_mutex_checks_owner       it is recursive or error-checking
//   libc_mutex_is_nested          its owner has locked it more than once
//   libc_mutex_is_shared          another process may hold it, or its owner may die with it
//   libc_mutex_owner              a thread id, or 0
//   libc_single_threaded_flag     a byte that is true while the host has one thread, or NULL
//   libc_own_function             the address of a function that nobody interposes
//   libc_mutex_take_alone         with one thread: what libc does to a plain mutex that is free or
//   libc_mutex_release_alone      has no waiters; false, with nothing done, for any other
//   libc_rwlock_may_stop_reader   as for a mutex, the quick look comes first
//   libc_rwlock_stops_reader, libc_rwlock_stops_writer, libc_rwlock_has_sleepers, libc_rwlock_owner
//   libc_rwlock_has_readers       more than one thread holds it
//   libc_rwlock_is_shared
//   libc_semaphore_is_empty
//   libc_jump_unblocks            siglongjmp unblocks a signal before it leaves the stack
#pragma once

#include "shim/base/context.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LIBC_PEEK(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)

// The first real-time signal in the kernel's numbering. Every libc keeps it from the application.
enum { LIBC_PRIVATE_SIGNAL = 32 };

#ifdef __GLIBC__
#include "shim/base/libc/glibc.h"
#else
#include "shim/base/libc/musl.h"
#endif
