// Has inlined, generic and method calls. It prints its deepest stack as Go's runtime sees it, and
// sends its first thread a SIGWINCH before and after its work.
package main

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

type box[T int | float64] struct{ total T }

//go:noinline
func (b *box[T]) fill(count int) {
	for i := 0; i < count; i++ {
		b.total += T(middle(i)) // calls middle
	}
}

func inner(n int) int {
	return n*n ^ n>>3 // in inner
}

func middle(n int) int {
	return inner(n) * 7 // calls inner
}

var callers [64]uintptr
var depth int
var kept []byte

//go:noinline
func deepest() {
	depth = runtime.Callers(1, callers[:])
}

func inlinedCaller() {
	deepest()
}

//go:noinline
func descend(left int) int {
	var large [300]int // The stack has to grow.
	large[left] = left
	if left == 0 {
		inlinedCaller()
		return 0
	}
	return descend(left-1) + large[left/2]
}

func init() {
	runtime.LockOSThread()
}

func mark() {
	syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGWINCH)
}

func main() {
	mark()
	new(box[int]).fill(len(os.Args))
	new(box[float64]).fill(len(os.Args))
	kept = make([]byte, 40000) // On the system stack.
	descend(5)
	mark()
	frames := runtime.CallersFrames(callers[:depth])
	fmt.Print("own")
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Printf(" %s:%d", frame.Function, frame.Line)
	}
	fmt.Println()
}
