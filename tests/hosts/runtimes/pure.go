// Has no cgo. It computes for a second, and fails if it is sent the shim's signal.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGVTALRM)
	for start := time.Now(); time.Since(start) < time.Second; {
	}
	if len(received) == 0 {
		fmt.Println("done")
	}
}
