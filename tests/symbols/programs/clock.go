// Reads the clock, which Go does on its system stack, for a second of CPU time.
package main

import (
	"syscall"
	"time"
)

//go:noinline
func readClock() {
	for i := 0; i < 100000; i++ {
		time.Now()
	}
}

func main() {
	println("ready")
	syscall.Read(0, make([]byte, 1))
	var usage syscall.Rusage
	for usage.Utime.Nano()+usage.Stime.Nano() < 1e9 {
		readClock()
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}
