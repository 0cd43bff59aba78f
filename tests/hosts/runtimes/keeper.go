// Keeps 80 MiB on Go's heap. With cgo, its runtime maps memory through libc.
package main

import "C"

import (
	"fmt"
	"os"
)

var kept [][]byte

func main() {
	for len(kept) < 80*256 {
		kept = append(kept, make([]byte, 4096))
	}
	fmt.Println("ready")
	os.Stdin.Read(make([]byte, 1))
}
