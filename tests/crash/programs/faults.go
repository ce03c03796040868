// Prints the actions that the runtime found, recovers from one fault, and dies of another.
package main

import (
	"fmt"
	"syscall"
	_ "unsafe"
)

var nowhere *int

func survive() {
	defer func() { fmt.Println(recover()) }()
	*nowhere = 1
}

//go:linkname found runtime.fwdSig
var found [65]uintptr

func main() {
	fmt.Println(found[syscall.SIGSEGV], found[syscall.SIGABRT])
	survive()
	*nowhere = 2
}
