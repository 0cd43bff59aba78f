// Writes Go's own profiles of itself into a directory. It has inlining, generics and labels.
// Usage: profiled DIRECTORY ROUNDS
package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type stack[T any] struct{ items []T }

//go:noinline
func (s *stack[T]) push(item T) { s.items = append(s.items, item) }

func mix(x int) int { return x*x ^ x>>3 }

//go:noinline
func fill[T any](count int, from func(int) T) *stack[T] {
	filled := &stack[T]{}
	for i := 0; i < count; i++ {
		filled.push(from(i))
	}
	return filled
}

var kept []any

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func compute(context.Context) {
	for end := cpuTime() + 100*time.Millisecond; cpuTime() < end; {
		slices.Sort(fill(20000, mix).items)
		fill(5000, func(i int) struct{ f func(int) } { return struct{ f func(int) }{} })
	}
	kept = append(kept, fill(20000, strconv.Itoa))
}

func contend() {
	var lock sync.Mutex
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			lock.Lock()
			time.Sleep(5 * time.Millisecond)
			lock.Unlock()
		}()
	}
	group.Wait()
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func create(name string) *os.File {
	file, err := os.Create(filepath.Join(os.Args[1], name+".pprof"))
	must(err)
	return file
}

func main() {
	runtime.GOMAXPROCS(1) // or on a busy machine the collector's threads would take most of the time
	runtime.MemProfileRate = 16 << 10
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(1)
	rounds, err := strconv.Atoi(os.Args[2])
	must(err)
	must(pprof.StartCPUProfile(create("cpu")))
	for round := 0; round < rounds; round++ {
		var labels []string
		for key := 0; key < 9; key++ {
			labels = append(labels, "key"+strconv.Itoa(key), strconv.Itoa(round))
		}
		pprof.Do(context.Background(), pprof.Labels(labels...), func(labelled context.Context) {
			compute(labelled)
			contend()
			go func() { select {} }()
		})
	}
	pprof.StopCPUProfile()
	runtime.GC()
	for _, name := range []string{"heap", "allocs", "mutex", "block", "goroutine"} {
		must(pprof.Lookup(name).WriteTo(create(name), 0))
	}
}
