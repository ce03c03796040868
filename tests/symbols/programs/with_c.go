// Makes shapes.go a cgo program.
package main

// int in_c(int n) { return n * 3; }
import "C"

func init() {
	C.in_c(1)
}
