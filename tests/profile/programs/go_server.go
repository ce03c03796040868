// Serves net/http/pprof on the given address, while it allocates and locks in functions named use*.
package main

import (
	"log"
	"net/http"
	_ "net/http/pprof"
	"os"
	"sync"
)

var (
	lock sync.Mutex
	kept []*[64]byte
)

//go:noinline
func useHeap() []*[64]byte {
	var blocks []*[64]byte
	for i := 0; i < 1000; i++ {
		blocks = append(blocks, new([64]byte))
	}
	return blocks
}

//go:noinline
func useLock(blocks []*[64]byte) {
	for i := 0; i < 1000; i++ {
		lock.Lock()
		kept = blocks
		lock.Unlock()
	}
}

func main() {
	go func() {
		for {
			useLock(useHeap())
		}
	}()
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
