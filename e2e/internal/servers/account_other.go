//go:build !unix

package servers

import "syscall"

// An account runs a server. Here it is always the current user.
type account struct{}

func lookUpAccount(string) (account, error) { return account{}, nil }

func (account) own(...string) error { return nil }

func (account) processAttributes() *syscall.SysProcAttr { return nil }
