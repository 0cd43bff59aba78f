// Goroutines that cross into C, faults that become panics, child processes and Go's own profiler,
// on the protocol of hazard.h. Go handles every signal, on stacks of its own.
package main

/*
#include <stdlib.h>

static long sum_in_c(long count) {
    long sum = 0, *volatile numbers = malloc(count * sizeof(long));
    for (long index = 0; index < count; index++)
        numbers[index] = index;
    for (long index = 0; index < count; index++)
        sum += numbers[index];
    free(numbers);
    return sum;
}
*/
import "C"

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
)

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func fault(pointer *int) (recovered bool) {
	defer func() { recovered = recover() != nil }()
	return *pointer == 0
}

func oneRound() string {
	results := make(chan int)
	for worker := 0; worker < 16; worker++ {
		go func() {
			// Never unlocked, so the thread ends with the goroutine.
			runtime.LockOSThread()
			results <- fibonacci(26) + int(C.sum_in_c(100000))
		}()
	}
	total := 0
	for worker := 0; worker < 16; worker++ {
		total += <-results
	}
	runtime.GC()
	return fmt.Sprint(total, fault(nil), exec.Command("sh", "-c", "exit 3").Run())
}

func main() {
	fmt.Println("ready")
	os.Stdin.Read(make([]byte, 1))
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		panic(err)
	}
	ended := make(chan bool, 1)
	go func() {
		io.ReadAll(os.Stdin)
		ended <- true
	}()
	first := oneRound()
	for len(ended) == 0 {
		if result := oneRound(); result != first {
			panic(result)
		}
	}
	fmt.Println(first)
	fmt.Println("done")
}
