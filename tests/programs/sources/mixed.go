// Go and C in one program. Go preempts with SIGURG, runs on small stacks, and samples itself.
package main

/*
#include <stdlib.h>

__attribute__((noinline)) unsigned long hash_in_c(long steps)
{
    unsigned long state = 1;
    void *volatile block = malloc(100000);
    while (steps-- > 0)
        state = (state ^ (state >> 7)) * 6364136223846793005UL + 1;
    free(block);
    return state;
}
*/
import "C"

import (
	"bytes"
	"fmt"
	"os/exec"
	"runtime"
	"runtime/pprof"
)

func recovers() (caught bool) {
	defer func() { caught = recover() != nil }()
	var nothing *int
	return *nothing == 0
}

func main() {
	var own bytes.Buffer
	pprof.StartCPUProfile(&own)
	go func() {
		for { // Only a signal can stop this for a collection.
		}
	}()
	results := make(chan uint64)
	for i := 0; i < 4; i++ {
		go func() {
			var sum uint64
			for call := 0; call < 100; call++ {
				sum += uint64(C.hash_in_c(500000))
			}
			runtime.GC()
			results <- sum
		}()
	}
	fmt.Println(<-results + <-results + <-results + <-results)
	pprof.StopCPUProfile()
	fmt.Println(recovers(), own.Len() > 0, exec.Command("sh", "-c", "exit 3").Run())
}
