//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd || solaris)

package drivers

func peek(uintptr) State { return Unknown }
